//! Reading and writing, by the tasks' own account. The node's file systems may serve others.

use perfrig_machine::MIB;
use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Task};
use perfrig_settings::format::{percent, quantity};

export_check!(Io, "io", "Waiting for I/O");

const MOST_WAITING: f64 = 0.15;
const MOST_IN_KERNEL: f64 = 0.5;
/// With less for each second in the kernel, that time has another cause.
const LEAST_KERNEL_RATE: f64 = 10.0 * MIB;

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
    Some(if is_for_io { system / cpu * (task.demand()? / task.wall_seconds).min(1.0) } else { 0.0 })
}

struct Io;

impl Check for Io {
    const ORDER: u32 = 80;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        evidence.nodes()?;
        let worst = |value: fn(&Task) -> Option<f64>| {
            let tasks = evidence.tasks().filter_map(|task| Some((value(task)?, task)));
            tasks.filter(|(value, _)| value.is_finite()).max_by(|a, b| a.0.total_cmp(&b.0))
        };
        let found = |share, text: String| {
            let finding = Finding::new(share, "Reading and writing hold the program up", text)
                .advice("Move less data, in larger blocks, or use faster storage.");
            Ok(vec![finding.command(evidence.commands.plot("CPUUtilization"))])
        };
        let (waiting, wall) = (worst(least_waiting), evidence.wall_seconds);
        let is_long = |(seconds, _): &(f64, &Task)| *seconds > MOST_WAITING * wall;
        if let Some((seconds, Task { name, io: Some(io), .. })) = waiting.filter(is_long) {
            let text = format!(
                "For {}, which is {} of the run, {name} moved {} through files or pipes with its \
                 CPU mostly idle. The longest such phase is from {:.1} s to {:.1} s.",
                quantity(io.seconds, "s"),
                percent(io.seconds / wall),
                quantity(io.bytes, "B"),
                io.longest_from,
                io.longest_to,
            );
            return found(seconds / wall, text);
        }
        if let Some((share, task)) = worst(in_kernel).filter(|(share, _)| *share > MOST_IN_KERNEL) {
            let text = format!(
                "While it moved {} through files or pipes, {} spent {} of its {} of CPU time in \
                 the kernel.",
                quantity(task.io_bytes.unwrap_or(0.0), "B"),
                task.name,
                quantity(task.system_seconds.unwrap_or(0.0), "s"),
                quantity(task.cpu_seconds.unwrap_or(0.0), "s"),
            );
            return found(share, text);
        }
        if worst(most_waiting).as_ref().is_some_and(is_long) {
            return Err("its waiting may have been for a CPU".into());
        }
        waiting.map(|_| vec![]).ok_or("it needs several samples of the program's I/O".into())
    }
}
