//! Counting without an experiment, for `counters`, `power` and `pin`.

mod devices;
mod opener;

use std::io::{self, PipeReader};
use std::sync::mpsc;
use std::time::Duration;

use perfrig_machine::cpus;
use perfrig_process::{Environment, Error, Signals, Target};
use perfrig_sdk::{Exit, Group, OsText};

pub use self::devices::Devices;
pub use self::opener::Opener;
use crate::{Counted, MoreOpenFiles, Rotation, Tally, Turns};

/// How soon a count without a program notices a signal.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Plan {
    /// Empty for a count of fixed duration.
    pub command: Vec<OsText>,
    pub environment: Environment,
    /// If any, the program may run on these CPUs only.
    pub confine: Vec<u32>,
    /// The CPUs to watch.
    pub cpus: Vec<u32>,
    pub program_only: bool,
    /// Counting ends after this time, if the program has not.
    pub duration: Option<Duration>,
    /// How long each group counts before the next.
    pub turn: Duration,
    /// Whether the counts are reported after each turn.
    pub timeline: bool,
}

/// Counts the groups in turn. An error means that the program has not run.
///
/// Call it from the main thread. `report` gets a group's position, the time since the start and
/// the group's tally.
pub fn count(
    processor: Option<(&Opener, &[Group])>,
    plan: &Plan,
    report: &mut (dyn FnMut(usize, f64, &Tally) + Send),
) -> Result<Counted, Error> {
    count_with(processor, plan, report, None)
}

/// It gets the counters, and a pipe that is closed when the program has ended.
type Serve<'a> = &'a mut (dyn FnMut(&mut Rotation, PipeReader) + Send);

/// Like [`count`], but `serve` runs beside the program, and says when groups change or are read.
pub fn count_on_demand(
    processor: (&Opener, &[Group]),
    plan: &Plan,
    serve: Serve,
) -> Result<Counted, Error> {
    count_with(Some(processor), plan, &mut |_, _, _| {}, Some(serve))
}

fn count_with(
    processor: Option<(&Opener, &[Group])>,
    plan: &Plan,
    report: &mut (dyn FnMut(usize, f64, &Tally) + Send),
    serve: Option<Serve>,
) -> Result<Counted, Error> {
    let signals = Signals::catch()?;
    let spawn = || Target::spawn(&plan.command, &plan.environment, &signals);
    let target = (!plan.command.is_empty()).then(spawn).transpose()?;
    let pid = target.as_ref().map(Target::pid);
    if let Some(pid) = pid.filter(|_| !plan.confine.is_empty()) {
        cpus::confine(pid, &plan.confine).map_err(Error::system("pin the program"))?;
    }
    let _more_files = MoreOpenFiles::allow();

    let mut watched = perfrig_sdk::Target::default();
    (watched.cpus, watched.pid, watched.program_only) = (plan.cpus.clone(), pid, plan.program_only);
    let reaped = target.as_ref().map(Target::reaped).unwrap_or_default();
    let groups = processor
        .iter()
        .flat_map(|(backend, groups)| groups.iter().map(|group| (group, backend.instance())));
    let mut rotation = Rotation::start(groups, watched, Box::new(move || reaped.usage()));
    let has_several = processor.is_some_and(|(_, groups)| groups.len() > 1);
    let turns = Turns { duration: plan.duration, turn: plan.turn, timeline: plan.timeline };
    let Some(mut target) = target else {
        rotation.follow(&turns, report, |time| {
            std::thread::sleep(time.min(SIGNAL_CHECK));
            signals.interrupted().is_some()
        });
        return Ok(rotation
            .finish(signals.interrupted().map_or(0, |signal| Exit::Signal(signal).status())));
    };
    let exit = std::thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let mut serving = None;
        if let Some(serve) = serve {
            let (reader, writer) = io::pipe().map_err(Error::system("make a pipe"))?;
            serving = Some(writer);
            let thread = std::thread::Builder::new().name("markers".into());
            (thread.spawn_scoped(scope, || serve(&mut rotation, reader)))
                .map_err(Error::system("start a thread"))?;
        } else if plan.timeline || plan.duration.is_some() || has_several {
            let has_ended =
                move |time| ended.recv_timeout(time) != Err(mpsc::RecvTimeoutError::Timeout);
            let follow = std::thread::Builder::new().name("turns".into());
            (follow.spawn_scoped(scope, || rotation.follow(&turns, report, has_ended)))
                .map_err(Error::system("start a thread"))?;
        }
        let ended = target.run();
        drop((running, serving));
        Ok::<_, Error>(ended?.exit)
    })?;
    Ok(rotation.finish(exit.status()))
}
