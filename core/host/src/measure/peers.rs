//! A measurement in which the launcher starts perfrig, as in `srun perfrig run -- ./app`. Each
//! rank records itself, and the last to finish merges.

use std::path::{Path, PathBuf};
use std::time::Instant;

use perfrig_experiment::{Durability, Experiment, write_file};
use perfrig_journal::{Error as JournalError, Joined, LAUNCHER_INSIDE, Peer};
use perfrig_process::{Error as ProcessError, Signals, check_limits};
use perfrig_sdk::{Exit, Next, Pass};

use super::setup::runner;
use super::strategy::{StrategyDriver, announce};
use super::{Measured, Measurement, Request, Setup};
use crate::launch::{record_rank, run_unmeasured};
use crate::{Error, Plugins, Warnings};

/// What came of measuring one rank.
pub struct RankResult {
    /// How its program ended. [`perfrig_process::end_as`] tells the launcher.
    pub exit: Exit,
    /// The whole, for the rank that finished last.
    pub measured: Option<Measured>,
}

/// Directories of which the ranks take the first that is free, in place of the request's.
pub struct OutputNames<'a> {
    /// From 1.
    pub name: &'a dyn Fn(u32) -> PathBuf,
    /// Called by the rank that came first.
    pub taken: &'a dyn Fn(&Path),
}

/// Like [`crate::measure`], for one rank. If this rank cannot use the directory, its program takes
/// the place of this process and runs unmeasured, since the other ranks may be waiting for it.
pub fn measure_as_peer(
    peer: &Peer,
    plugins: &Plugins,
    request: &Request,
    names: Option<OutputNames>,
    warnings: &Warnings,
) -> Result<RankResult, Error> {
    match run_peer(peer, plugins, request, names, warnings) {
        Err(
            error @ (Error::Journal(
                JournalError::Unshared { .. }
                | JournalError::Unwritable { .. }
                | JournalError::Experiment(_),
            )
            | Error::Process(ProcessError::System { .. } | ProcessError::LowLimit { .. })),
        ) => Err(run_unmeasured(&request.command, request.settings.base.threads, &error, warnings)),
        result => result,
    }
}

fn run_peer(
    peer: &Peer,
    plugins: &Plugins,
    request: &Request,
    names: Option<OutputNames>,
    warnings: &Warnings,
) -> Result<RankResult, Error> {
    check_limits()?;
    let mut setup = Setup::new(request)?;
    if setup.subject.launch.has_launcher()
        || ![Some(1), peer.size].contains(&Some(setup.settings.base.processes))
    {
        return Err(Error::Usage(
            "a launcher has started perfrig for each rank, and each would start ranks of its \
                 own; leave out the first launcher"
                .into(),
        ));
    }
    (setup.settings.base.processes, setup.settings.chosen.processes) = (peer.processes(), true);
    let signals = Signals::catch()?;
    let runner = runner(plugins, request, &setup, &signals);
    let driver = StrategyDriver::new(plugins.strategy(&request.strategy)?, &runner, &setup.subject);
    let next = driver.ask(&runner, &setup.subject, warnings)?;
    let next = next.unwrap_or_else(|| Next::run(setup.settings.base.clone()));
    let plan = only_pass(peer, &next, &request.strategy)?;

    let Joined { directory, is_first } = match (&names, &request.output) {
        (Some(names), _) => peer.join_first(names.name)?,
        (None, Some(path)) => peer.join(path)?,
        (None, None) => {
            let size = peer.size.map_or("N".into(), |size| size.to_string());
            let threads = setup.settings.base.threads;
            peer.join_numbered(&setup.subject.output_with_size(&request.strategy, &size, threads))?
        }
    };
    let joined = Instant::now();
    let mut measurement = Measurement::new(request, &setup, runner, directory, warnings);
    measurement.protect(&next)?;
    let plan = measurement.before_pass(plan, 1);
    if measurement.is_private {
        // The empty one, made on joining, is from before the directory was closed.
        write_file(&measurement.directory.journal(1, peer.rank), b"", 0o600, Durability::Cached)?;
    }
    if is_first {
        names.inspect(|names| (names.taken)(&measurement.directory.path));
        announce(&next, warnings, request.inform);
        measurement.experiment.warnings = warnings.all();
        // The last rank writes them again.
        let written = measurement.prepare().and_then(|()| measurement.keep_inputs(&next));
        if let Err(error) = written {
            warnings.warn(&error.to_string());
            let _ = measurement.directory.keep_record(&measurement.experiment);
        }
    }
    let exit = plan.and_then(|plan| {
        record_rank(&mut measurement.runner, &measurement.directory, 1, &plan, peer.rank, &[])
    });

    let shown = measurement.directory.shown.display().to_string();
    let leave_to_report = |why: &dyn std::fmt::Display| {
        warnings.warn(&format!("{why}; 'perfrig report {shown}' completes the experiment"));
        None
    };
    if exit.is_ok() {
        peer.wait_for_late_ranks(joined);
    }
    let measured = match peer.is_last_to_leave(&measurement.directory) {
        Ok(true) => {
            measurement.merge(peer, &next, driver).unwrap_or_else(|why| leave_to_report(&why))
        }
        Ok(false) if is_first && peer.stays_alone(&measurement.directory, joined) => {
            leave_to_report(
                &"no other rank has begun to measure into this directory (to measure a rank by \
                  itself, use --alone)",
            )
        }
        Ok(false) => None,
        Err(why) => leave_to_report(&format!("cannot write to {shown}: {why}")),
    };
    let exit = match (exit?, &measured) {
        (Exit::Code(0), Some(Measured { is_whole: false, .. })) => Exit::Code(Error::INCOMPLETE),
        (exit, _) => exit,
    };
    Ok(RankResult { exit, measured })
}

/// A launcher's ranks can join MPI only once.
fn only_pass<'a>(peer: &Peer, next: &'a Next, strategy: &str) -> Result<&'a Pass, Error> {
    match next.passes().collect::<Vec<_>>()[..] {
        [pass] if pass.processes == peer.processes() => Ok(pass),
        _ => Err(Error::Usage(format!(
            "strategy '{strategy}' needs to start the ranks itself; {LAUNCHER_INSIDE}"
        ))),
    }
}

impl Measurement<'_> {
    /// `None` if no rank's program has started.
    fn merge(
        mut self,
        peer: &Peer,
        next: &Next,
        mut driver: StrategyDriver,
    ) -> Result<Option<Measured>, Error> {
        if let Ok(first) = Experiment::read(&self.directory.path) {
            (self.experiment.started, self.experiment.command) = (first.started, first.command);
        }
        next.remarks.warnings.iter().for_each(|warning| drop(self.warnings.warn(warning)));
        let _ = self.keep_inputs(next);
        if !self.gather(1)? {
            self.directory.give_up();
            return Ok(None);
        }
        if peer.size.is_none() {
            self.settle_size(peer.fewest);
        }
        driver.progress.passes.push(self.conclude(None));
        let further = driver.ask(&self.runner, self.subject, self.warnings);
        let further = further.ok().flatten().unwrap_or_default();
        self.take_remarks(&further);
        if further.pass.is_some() {
            self.warnings.warn(&format!(
                "strategy '{}' asks for further passes, which did not run; {LAUNCHER_INSIDE}",
                self.request.strategy
            ));
        }
        Ok(Some(self.finish()))
    }

    /// Replaces the ranks' guesses by how many have come.
    fn settle_size(&mut self, fewest: u32) {
        let Some(pass) = self.experiment.passes.last_mut() else { return };
        let size = pass.ranks.last().map_or(0, |last| last.rank.saturating_add(1)).max(fewest);
        pass.plan.processes = size;
        (self.experiment.settings.base.processes, self.repeat_settings.base.processes) =
            (size, size);
        let _ = self.write_script();
    }
}
