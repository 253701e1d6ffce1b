//! A measurement in which the launcher starts perfrig, as in `srun perfrig run -- ./app`. Each
//! rank records itself, and the last to finish merges.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use perfrig_batch::RankInJob;
use perfrig_experiment::Experiment;
use perfrig_sdk::{Exit, Next, Pass};

use super::counsel::{Counsel, announce};
use super::{Measured, Measurement, Request, Setup, default_name};
use crate::launch::{run_unmeasured, take_seat};
use crate::process::Signals;
use crate::store::{Joined, Peer};
use crate::{Error, Plugins, Warnings};

/// How much later than the first rank a second one may start, without a warning.
const WAIT_FOR_COMPANY: Duration = Duration::from_secs(3);

const LAUNCHER_INSIDE: &str = "put the launcher after perfrig, as in 'perfrig run -- srun ./app'";

/// What came of one rank's part.
pub struct Part {
    /// How its program ended. [`crate::end_as`] tells the launcher.
    pub exit: Exit,
    /// The whole, for the rank that finished last.
    pub measured: Option<Measured>,
}

/// Directories of which the ranks take the first that is free, in place of the request's.
pub struct Places<'a> {
    /// From 1.
    pub name: &'a dyn Fn(u32) -> PathBuf,
    /// Called by the rank that came first.
    pub taken: &'a dyn Fn(&Path),
}

impl Peer {
    /// `None` unless a launcher has started this process as one of several.
    pub fn of_this_process(warnings: &Warnings) -> Option<Self> {
        let place = RankInJob::from_environment().filter(RankInJob::was_launched)?;
        let (rank, size) = (place.rank, place.size.filter(|size| *size > 1)?);
        let launch = place.launch_id();
        if launch.is_none() && rank == 0 {
            warnings.warn(&format!(
                "the ranks of this launcher cannot find each other, so each is measured alone; \
                 {LAUNCHER_INSIDE}"
            ));
        }
        Some(Self { rank, size, launch: launch? })
    }

    /// Like [`crate::measure`]. If this rank cannot use the directory, its program takes the place
    /// of this process and runs unmeasured, since the other ranks may be waiting for it.
    pub fn measure(
        &self,
        plugins: &Plugins,
        request: &Request,
        places: Option<Places>,
        warnings: &Warnings,
    ) -> Result<Part, Error> {
        match self.take_part(plugins, request, places, warnings) {
            Err(
                error @ (Error::Unshared { .. }
                | Error::Unwritable { .. }
                | Error::System { .. }
                | Error::Experiment(_)),
            ) => Err(run_unmeasured(&request.command, &error, warnings)),
            result => result,
        }
    }

    fn take_part(
        &self,
        plugins: &Plugins,
        request: &Request,
        places: Option<Places>,
        warnings: &Warnings,
    ) -> Result<Part, Error> {
        let mut setup = Setup::new(request)?;
        if setup.subject.launch.has_launcher()
            || ![1, self.size].contains(&setup.settings.base.processes)
        {
            return Err(Error::Usage(format!(
                "a launcher has started perfrig {} times, and each would start ranks of its own; \
                 leave out the first launcher",
                self.size
            )));
        }
        setup.settings.base.processes = self.size;
        let signals = Signals::catch().map_err(Error::system("catch signals"))?;
        let runner = super::runner(plugins, request, &setup.settings, &signals);
        let counsel = Counsel::new(plugins.strategy(&request.strategy)?, &runner, &setup.subject);
        let next = counsel.ask(&runner, &setup.subject, warnings)?;
        let next = next.unwrap_or_else(|| Next::run(setup.settings.base.clone()));
        let plan = self.only_pass(&next, &request.strategy)?;

        let Joined { directory, is_founder } = match (&places, &request.output) {
            (Some(places), _) => self.join_first(places.name)?,
            (None, Some(path)) => self.join(path)?,
            (None, None) => self.join_numbered(&default_name(&setup, &request.strategy))?,
        };
        let joined = Instant::now();
        let mut measurement = Measurement::new(request, &setup, runner, directory, warnings);
        if is_founder {
            places.inspect(|places| (places.taken)(&measurement.directory.path));
            announce(&next, warnings, request.inform);
            measurement.experiment.warnings = warnings.all();
            // The last rank writes them again.
            let written = measurement.prepare().and_then(|()| measurement.keep_inputs(&next));
            written.err().and_then(|error| warnings.warn(&error.to_string()));
        }
        let exit = measurement.driven(plan, 1).and_then(|plan| {
            let seat = (self.rank, &Warnings::new(|_| {}));
            take_seat(&mut measurement.runner, &measurement.directory, (1, &plan), seat)
        });

        let shown = measurement.directory.shown.display().to_string();
        let leave_to_report = |why: &dyn std::fmt::Display| {
            warnings.warn(&format!("{why}; 'perfrig report {shown}' completes the experiment"));
            None
        };
        let measured = match self.is_last_to_leave(&measurement.directory) {
            Ok(true) => {
                measurement.merge(&next, counsel).unwrap_or_else(|why| leave_to_report(&why))
            }
            Ok(false) if is_founder && measurement.stays_alone(joined) => leave_to_report(
                &"no other rank has begun to measure into this directory (to measure a rank by \
                  itself, use --alone)",
            ),
            Ok(false) => None,
            Err(why) => leave_to_report(&format!("cannot write to {shown}: {why}")),
        };
        Ok(Part { exit: exit?, measured })
    }

    /// A launcher's ranks can join MPI only once.
    fn only_pass<'a>(&self, next: &'a Next, strategy: &str) -> Result<&'a Pass, Error> {
        match next.passes().collect::<Vec<_>>()[..] {
            [pass] if pass.processes == self.size => Ok(pass),
            _ => Err(Error::Usage(format!(
                "strategy '{strategy}' needs to start the ranks itself; {LAUNCHER_INSIDE}"
            ))),
        }
    }
}

impl Measurement<'_> {
    /// `None` if no rank's program has started.
    fn merge(mut self, next: &Next, mut counsel: Counsel) -> Result<Option<Measured>, Error> {
        if let Ok(founded) = Experiment::read(&self.directory.path) {
            (self.experiment.started, self.experiment.command) = (founded.started, founded.command);
        }
        next.remarks.warnings.iter().for_each(|warning| drop(self.warnings.warn(warning)));
        let _ = self.keep_inputs(next);
        if !self.gather(1)? {
            self.directory.give_up();
            return Ok(None);
        }
        counsel.progress.passes.push(self.conclude(None));
        let further = counsel.ask(&self.runner, self.subject, self.warnings);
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

    fn stays_alone(&self, joined: Instant) -> bool {
        // None are left once the last rank has merged them.
        while self.directory.list_journals(None).len() == 1 {
            if joined.elapsed() > WAIT_FOR_COMPANY {
                return true;
            }
            std::thread::sleep(WAIT_FOR_COMPANY / 20);
        }
        false
    }
}
