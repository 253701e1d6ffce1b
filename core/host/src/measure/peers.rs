//! A measurement in which the launcher starts perfrig, as in `srun perfrig run -- ./app`. Each
//! rank records itself, and the last to finish merges.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use perfrig_batch::RankInJob;
use perfrig_experiment::{Durability, Experiment, write_file};
use perfrig_sdk::{Exit, Next, Pass};

use super::counsel::{Counsel, announce};
use super::setup::name_with_size;
use super::{Measured, Measurement, Request, Setup};
use crate::launch::{run_unmeasured, take_seat};
use crate::process::{Signals, check_limits};
use crate::store::{Directory, Joined, Peer};
use crate::{Error, Plugins, Warnings};

/// How much later than the first rank a second one may start, without a warning.
const WAIT_FOR_COMPANY: Duration = Duration::from_secs(3);
/// How often a refused rank looks for the others in that time.
const LOOKS: u32 = 4;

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
    /// `None` unless a launcher has started this process, and perhaps others with it.
    pub fn of_this_process() -> Option<Self> {
        let place = RankInJob::from_environment().filter(RankInJob::was_launched)?;
        let RankInJob { rank, size, .. } = place;
        let peer = Self { rank, size, fewest: place.fewest(), launch: place.launch_id() };
        Some(peer).filter(|_| size != Some(1))
    }

    /// Whether the ranks can find each other, which [`Self::measure`] needs.
    pub fn is_matched(&self) -> bool {
        self.launch.is_some()
    }

    /// Where a rank that is not matched measures by itself, if all were given `output`.
    pub fn own_output(&self, output: Option<&Path>, warnings: &Warnings) -> Option<PathBuf> {
        // Without a size, only a second rank knows that there are several.
        if self.rank == u32::from(self.size.is_none()) {
            let place = output.map(|path| format!(", from rank 1 on in {}/rank-N", path.display()));
            warnings.warn(&format!(
                "the ranks of this launcher cannot find each other, so each is measured alone{}; \
                 {LAUNCHER_INSIDE}",
                place.unwrap_or_default()
            ));
        }
        output.map(|path| match self.rank {
            0 => path.into(),
            rank => path.join(format!("rank-{rank}")),
        })
    }

    /// For a rank that is refused: whether others go ahead, and may wait for it in `MPI_Init`.
    /// Mostly all are refused alike, and then the job should end rather than run unmeasured.
    pub fn is_awaited(&self, output: Option<&Path>) -> bool {
        let near = output.unwrap_or(Path::new("perfrig_"));
        let has_company = (0..LOOKS).any(|_| {
            std::thread::sleep(WAIT_FOR_COMPANY / LOOKS);
            self.sign_off_near(near)
        });
        has_company || output.is_some_and(is_unshared)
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
                | Error::LowLimit { .. }
                | Error::Experiment(_)),
            ) => Err(run_unmeasured(
                &request.command,
                request.settings.base.threads,
                &error,
                warnings,
            )),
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
        check_limits()?;
        let mut setup = Setup::new(request)?;
        if setup.subject.launch.has_launcher()
            || ![Some(1), self.size].contains(&Some(setup.settings.base.processes))
        {
            return Err(Error::Usage(
                "a launcher has started perfrig for each rank, and each would start ranks of its \
                 own; leave out the first launcher"
                    .into(),
            ));
        }
        (setup.settings.base.processes, setup.settings.chosen.processes) = (self.processes(), true);
        let signals = Signals::catch().map_err(Error::system("catch signals"))?;
        let runner = super::runner(plugins, request, &setup.settings, &signals);
        let counsel = Counsel::new(plugins.strategy(&request.strategy)?, &runner, &setup.subject);
        let next = counsel.ask(&runner, &setup.subject, warnings)?;
        let next = next.unwrap_or_else(|| Next::run(setup.settings.base.clone()));
        let plan = self.only_pass(&next, &request.strategy)?;

        let Joined { directory, is_founder } = match (&places, &request.output) {
            (Some(places), _) => self.join_first(places.name)?,
            (None, Some(path)) => self.join(path)?,
            (None, None) => {
                let size = self.size.map_or("N".into(), |size| size.to_string());
                self.join_numbered(&name_with_size(&setup, &request.strategy, &size))?
            }
        };
        let joined = Instant::now();
        let mut measurement = Measurement::new(request, &setup, runner, directory, warnings);
        measurement.protect(&next)?;
        if measurement.is_private {
            // The empty one, made on joining, is from before the directory was closed.
            write_file(
                &measurement.directory.journal(1, self.rank),
                b"",
                0o600,
                Durability::Cached,
            )?;
        }
        if is_founder {
            places.inspect(|places| (places.taken)(&measurement.directory.path));
            announce(&next, warnings, request.inform);
            measurement.experiment.warnings = warnings.all();
            // The last rank writes them again.
            let written = measurement.prepare().and_then(|()| measurement.keep_inputs(&next));
            if let Err(error) = written {
                warnings.warn(&error.to_string());
                let _ = measurement.directory.keep_record(&measurement.experiment);
            }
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
        if self.size.is_none() && exit.is_ok() {
            // Nothing else keeps a short program from ending before the last rank has come.
            std::thread::sleep(WAIT_FOR_COMPANY.saturating_sub(joined.elapsed()));
        }
        let measured = match self.is_last_to_leave(&measurement.directory) {
            Ok(true) => {
                measurement.merge(self, &next, counsel).unwrap_or_else(|why| leave_to_report(&why))
            }
            Ok(false) if is_founder && measurement.stays_alone(joined) => leave_to_report(
                &"no other rank has begun to measure into this directory (to measure a rank by \
                  itself, use --alone)",
            ),
            Ok(false) => None,
            Err(why) => leave_to_report(&format!("cannot write to {shown}: {why}")),
        };
        let exit = match (exit?, &measured) {
            (Exit::Code(0), Some(Measured { is_whole: false, .. })) => {
                Exit::Code(Error::INCOMPLETE)
            }
            (exit, _) => exit,
        };
        Ok(Part { exit, measured })
    }

    /// The size, or a guess that lets this rank share its node.
    fn processes(&self) -> u32 {
        self.fewest.max(2)
    }

    /// A launcher's ranks can join MPI only once.
    fn only_pass<'a>(&self, next: &'a Next, strategy: &str) -> Result<&'a Pass, Error> {
        match next.passes().collect::<Vec<_>>()[..] {
            [pass] if pass.processes == self.processes() => Ok(pass),
            _ => Err(Error::Usage(format!(
                "strategy '{strategy}' needs to start the ranks itself; {LAUNCHER_INSIDE}"
            ))),
        }
    }
}

impl Measurement<'_> {
    /// `None` if no rank's program has started.
    fn merge(
        mut self,
        peer: &Peer,
        next: &Next,
        mut counsel: Counsel,
    ) -> Result<Option<Measured>, Error> {
        if let Ok(founded) = Experiment::read(&self.directory.path) {
            (self.experiment.started, self.experiment.command) = (founded.started, founded.command);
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

    /// Replaces the ranks' guesses by how many have come.
    fn settle_size(&mut self, fewest: u32) {
        let Some(pass) = self.experiment.passes.last_mut() else { return };
        let size = pass.ranks.last().map_or(0, |last| last.rank.saturating_add(1)).max(fewest);
        pass.plan.processes = size;
        (self.experiment.settings.base.processes, self.repeat.0.base.processes) = (size, size);
        let _ = self.write_script();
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

/// Whether some ranks of an earlier launch never came to `path`, as when each node has its own.
/// On other nodes it may then be free.
fn is_unshared(path: &Path) -> bool {
    let directory = Directory::existing(path);
    let came = directory.list_journals(Some(1)).len();
    directory.journals().is_symlink()
        && Experiment::read(path)
            .is_ok_and(|earlier| came < earlier.settings.base.processes as usize)
}
