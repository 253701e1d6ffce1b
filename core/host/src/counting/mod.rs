//! Counting without an experiment, for `perfrig counters`, and the groups that depend on the CPU.

mod devices;
mod plan;
mod rotation;

use std::io::{self, PipeReader};
use std::sync::mpsc;
use std::time::Duration;

use perfrig_counters::MoreOpenFiles;
use perfrig_machine::cpus;
use perfrig_process::{Signals, Target};
use perfrig_sdk::{Exit, Group};

pub use self::devices::{CountedOnDevices, Devices};
pub use self::plan::{Counted, Plan, Tally};
pub use self::rotation::Rotation;
use crate::Error;
pub use crate::plugins::Processor;

/// How soon a count without a program notices a signal.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// Counts the groups in turn. An error means that the program has not run.
///
/// Call it from the main thread. `report` gets a group's position, the time since the start and
/// the group's tally.
pub fn count(
    processor: Option<(&Processor, &[Group])>,
    plan: &Plan,
    report: &mut (dyn FnMut(usize, f64, &Tally) + Send),
) -> Result<Counted, Error> {
    count_with(processor, plan, report, None)
}

/// It gets the counters, and a pipe that is closed when the program has ended.
type Serve<'a> = &'a mut (dyn FnMut(&mut Rotation, PipeReader) + Send);

/// Like [`count`], but `serve` runs beside the program, and says when groups change or are read.
pub fn count_on_demand(
    processor: (&Processor, &[Group]),
    plan: &Plan,
    serve: Serve,
) -> Result<Counted, Error> {
    count_with(Some(processor), plan, &mut |_, _, _| {}, Some(serve))
}

fn count_with(
    processor: Option<(&Processor, &[Group])>,
    plan: &Plan,
    report: &mut (dyn FnMut(usize, f64, &Tally) + Send),
    serve: Option<Serve>,
) -> Result<Counted, Error> {
    let signals = Signals::catch()?;
    let spawn = || Target::spawn(&plan.command, &plan.environment.clone().into(), &signals);
    let target = (!plan.command.is_empty()).then(spawn).transpose()?;
    let pid = target.as_ref().map(Target::pid);
    if let Some(pid) = pid.filter(|_| !plan.confine.is_empty()) {
        cpus::confine(pid, &plan.confine).map_err(Error::system("pin the program"))?;
    }
    let _more_files = MoreOpenFiles::allow();

    let mut watched = perfrig_sdk::Target::default();
    (watched.cpus, watched.pid, watched.program_only) = (plan.cpus.clone(), pid, plan.program_only);
    let reaped = target.as_ref().map(Target::reaped).unwrap_or_default();
    let mut rotation = Rotation::start(processor, watched, reaped);
    let Some(mut target) = target else {
        rotation.follow(plan, report, |time| {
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
        } else if plan.timeline || plan.duration.is_some() || rotation.len() > 1 {
            let has_ended =
                move |time| ended.recv_timeout(time) != Err(mpsc::RecvTimeoutError::Timeout);
            let follow = std::thread::Builder::new().name("turns".into());
            (follow.spawn_scoped(scope, || rotation.follow(plan, report, has_ended)))
                .map_err(Error::system("start a thread"))?;
        }
        let ended = target.run();
        drop((running, serving));
        Ok::<_, Error>(ended?.exit)
    })?;
    Ok(rotation.finish(exit.status()))
}
