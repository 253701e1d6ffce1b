//! Reading and writing, by the tasks' own account. The node's file systems may serve others.

use perfrig_machine::MIB;

use super::{Evidence, Finding, Judgement};
use crate::format::{percent, quantity};
use crate::usage::Task;

const MOST_WAITING: f64 = 0.15;
const MOST_IN_KERNEL: f64 = 0.5;
/// With less for each second in the kernel, that time has another cause.
const LEAST_KERNEL_RATE: f64 = 10.0 * MIB;
const TITLE: &str = "Reading and writing hold the program up";
const ADVICE: &str = "Move less data, in larger blocks, or use faster storage.";

/// A thread that waits for a CPU is idle too, but not for I/O. This takes them to do so in turn.
fn least_waiting(task: &Task) -> Option<f64> {
    Some(task.io?.idle_seconds - (task.demand()? - task.cpu_seconds?))
}

/// The same, if all threads wait for a CPU at once.
fn most_waiting(task: &Task) -> Option<f64> {
    let queued = (task.demand()? - task.cpu_seconds?) / task.peak_threads.unwrap_or(1.0).max(1.0);
    Some(task.io?.idle_seconds - queued)
}

fn in_kernel(task: &Task) -> Option<f64> {
    let (system, cpu) = (task.system_seconds?, task.cpu_seconds?);
    let is_for_io = task.io_bytes? >= LEAST_KERNEL_RATE * system;
    Some(if is_for_io { system / cpu * (task.demand()? / task.seconds).min(1.0) } else { 0.0 })
}

pub fn bound(evidence: &Evidence) -> Judgement {
    let usage = evidence.usage()?;
    let worst = |value: fn(&Task) -> Option<f64>| {
        let tasks = usage.tasks().filter_map(|task| Some((value(task)?, task)));
        tasks.filter(|it| it.0.is_finite()).max_by(|a, b| a.0.total_cmp(&b.0))
    };
    let (waiting, in_kernel) = (worst(least_waiting), worst(in_kernel));
    let plot = evidence.commands.plot("CPUUtilization");
    if let Some((seconds, task @ Task { io: Some(io), .. })) =
        waiting.filter(|it| it.0 > MOST_WAITING * usage.seconds)
    {
        let text = format!(
            "For {}, which is {} of the run, {} moved {} through files or pipes with its CPU \
             mostly idle. The longest such phase is from {:.1} s to {:.1} s.",
            quantity(io.seconds, "s"),
            percent(io.seconds / usage.seconds),
            task.name,
            quantity(io.bytes, "B"),
            io.longest.0,
            io.longest.1,
        );
        return Finding::new(seconds / usage.seconds, TITLE, text).next(ADVICE, plot);
    }
    if let Some((share, task)) = in_kernel.filter(|it| it.0 > MOST_IN_KERNEL) {
        let text = format!(
            "While it moved {} through files or pipes, {} spent {} of its {} of CPU time in the kernel.",
            quantity(task.io_bytes.unwrap_or(0.0), "B"),
            task.name,
            quantity(task.system_seconds.unwrap_or(0.0), "s"),
            quantity(task.cpu_seconds.unwrap_or(0.0), "s"),
        );
        return Finding::new(share, TITLE, text).next(ADVICE, plot);
    }
    if worst(most_waiting).is_some_and(|it| it.0 > MOST_WAITING * usage.seconds) {
        return Err("its waiting may have been for a CPU".into());
    }
    waiting.map(|_| None).ok_or("it needs several samples of the program's I/O".into())
}
