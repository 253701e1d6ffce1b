//! Counting without an experiment, for `perfrig counters`, and the groups that depend on the CPU.

mod devices;
mod processor;
mod turns;

use std::collections::BTreeMap;
use std::io::{self, PipeReader};
use std::sync::mpsc;
use std::time::Duration;

use perfrig_counters::{Missed, MoreOpenFiles};
use perfrig_machine::cpus;
use perfrig_sdk::{Count, Exit, Group, OsText, Remarks, Target};

pub use self::devices::{CountedOnDevices, Devices};
pub use self::processor::Processor;
pub use self::turns::Turns;
use crate::Error;
use crate::process::{Held, Reaper, Signals};

/// How soon a count without a program notices a signal.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Plan {
    /// Empty for a count of fixed duration.
    pub command: Vec<OsText>,
    pub environment: BTreeMap<String, OsText>,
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

/// A group's counts since the start, and the time for which it had its turn.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub counts: Vec<Count>,
    pub seconds: f64,
    /// Why counting has ended early, if it has.
    pub failure: Option<String>,
    /// In a timeline, what its latest turn has missed of the program.
    pub missed_in_turn: Missed,
}

pub struct Counted {
    /// By group.
    pub tallies: Vec<Tally>,
    pub missed: Missed,
    pub remarks: Remarks,
    /// The program's, or that of the signal that has ended a count without one.
    pub status: u8,
}

/// Counts the groups in turn. An error means that the program has not run.
///
/// Call it from the main thread. `report` gets a group's position, the time since the start and
/// the group's tally.
pub fn count(
    processor: Option<(&Processor, &[Group])>,
    plan: &Plan,
    report: &mut (dyn FnMut(usize, f64, &Tally) + Send),
) -> Result<Counted, Error> {
    conduct(processor, plan, report, None)
}

/// It gets the counters, and a pipe that is closed when the program has ended.
type Serve<'a> = &'a mut (dyn FnMut(&mut Turns, PipeReader) + Send);

/// Like [`count`], but `serve` runs beside the program, and says when groups change or are read.
pub fn count_on_demand(
    processor: (&Processor, &[Group]),
    plan: &Plan,
    serve: Serve,
) -> Result<Counted, Error> {
    conduct(Some(processor), plan, &mut |_, _, _| {}, Some(serve))
}

fn conduct(
    processor: Option<(&Processor, &[Group])>,
    plan: &Plan,
    report: &mut (dyn FnMut(usize, f64, &Tally) + Send),
    serve: Option<Serve>,
) -> Result<Counted, Error> {
    let signals = Signals::catch().map_err(Error::system("catch signals"))?;
    let mut reaper = Reaper::new();
    let fork = || Held::fork(&plan.command, &plan.environment, &signals);
    let held = (!plan.command.is_empty()).then(fork).transpose();
    let held = held.map_err(Error::system("start a process"))?;
    let pid = held.as_ref().map(|held| held.pid);
    if let Some(pid) = pid.filter(|_| !plan.confine.is_empty()) {
        cpus::confine(pid, &plan.confine).map_err(Error::system("pin the program"))?;
    }
    let _more_files = MoreOpenFiles::allow();

    let mut target = Target::default();
    (target.cpus, target.pid, target.program_only) = (plan.cpus.clone(), pid, plan.program_only);
    let mut turns = Turns::start(processor, target, reaper.accounts.clone());
    let Some((held, pid)) = held.zip(pid) else {
        turns.follow(plan, report, |time| {
            std::thread::sleep(time.min(SIGNAL_CHECK));
            signals.interrupted().is_some()
        });
        return Ok(turns.finish(signals.interrupted().map_or(0, |it| Exit::Signal(it).status())));
    };
    if let Some(signal) = signals.interrupted() {
        return Err(Error::Interrupted(signal));
    }
    let exit = std::thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let mut serving = None;
        if let Some(serve) = serve {
            let (reader, writer) = io::pipe().map_err(Error::system("make a pipe"))?;
            serving = Some(writer);
            let thread = std::thread::Builder::new().name("markers".into());
            (thread.spawn_scoped(scope, || serve(&mut turns, reader)))
                .map_err(Error::system("start a thread"))?;
        } else if plan.timeline || plan.duration.is_some() || turns.len() > 1 {
            let has_ended =
                move |time| ended.recv_timeout(time) != Err(mpsc::RecvTimeoutError::Timeout);
            let follow = std::thread::Builder::new().name("turns".into());
            (follow.spawn_scoped(scope, || turns.follow(plan, report, has_ended)))
                .map_err(Error::system("start a thread"))?;
        }
        let released = held.release();
        let waited = reaper.wait(pid, &signals);
        drop((running, serving));
        released.map_err(|source: io::Error| {
            let program = plan.command[0].as_os_str().to_string_lossy().into();
            Error::CannotStart { program, source }
        })?;
        waited.map_err(Error::system("wait for the program"))
    })?;
    Ok(turns.finish(exit.0.status()))
}
