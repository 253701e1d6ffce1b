//! Waiting for files, sockets and terminals. Without an account of the wall time, it goes by the
//! tasks' own amounts, since the node's file systems may serve others.

use perfrig_machine::MIB;
use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Kind};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit, Task};
use perfrig_settings::format::{percent, quantity};

use crate::file_calls::is_file_wait;
use crate::group::{Group, Stake, heaviest};
use crate::times::Times;
use crate::words::{in_call_and_caller, name};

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

fn kernel_in_words(task: &Task) -> String {
    format!(
        "While it moved {} through files or pipes, {} spent {} of its {} of CPU time in the kernel.",
        quantity(task.io_bytes.unwrap_or(0.0), "B"),
        task.name,
        quantity(task.system_seconds.unwrap_or(0.0), "s"),
        quantity(task.cpu_seconds.unwrap_or(0.0), "s"),
    )
}

/// Data that is cached takes its time in the kernel, without any waiting. The calls that `earlier`
/// findings wait in are theirs.
fn copying(times: &Times, earlier: &[Finding]) -> Option<Finding> {
    let tasks = times.evidence.tasks().filter_map(|task| Some((in_kernel(task)?, task)));
    let (_, task) = heaviest(tasks.filter(|(share, _)| *share > MOST_IN_KERNEL), |it| it.0)?;
    let calls = times.select(|entry| entry.activity == Activity::SystemCall);
    let is_explained = |at: &usize| earlier.iter().any(|finding| finding.explains.contains(at));
    let explained =
        calls.positions().filter(is_explained).map(|at| times.account.entries[at].seconds);
    if explained.sum::<f64>() > 0.4 * calls.seconds() {
        return None;
    }
    let (mut stake, mut text) = (Stake::default(), kernel_in_words(task));
    stake.add(times.wall * times.account.share(Kind::Kernel), &calls);
    if let Some(main) = calls.main() {
        let at = in_call_and_caller(&main.place);
        text += &format!(" Most of it is {at}.{}", times.line_hint([&main.place]));
    }
    let title = format!("Reading and writing take {} in the kernel", times.of_run(stake.seconds));
    let advice = "Move less data, or move it in fewer and larger calls.".into();
    (times.share(stake.seconds) > 0.3).then(|| times.finding(stake, title, text, advice))
}

/// What is waited for, and what helps.
fn cause(activity: Activity) -> Option<(&'static str, &'static str)> {
    Some(match activity {
        Activity::FileRead => ("reading", "Read less, in larger blocks, or from faster storage."),
        Activity::FileWrite => ("writing", "Write less, in larger blocks, or to faster storage."),
        Activity::FileSync => ("syncing", "Sync once for many writes, or use faster storage."),
        Activity::FileMetadata => {
            ("opening or looking up", "Use fewer files, keep them open, or use local storage.")
        }
        Activity::Socket => {
            ("a socket", "Ask the other end less often, for more at a time, or work meanwhile.")
        }
        Activity::Terminal => ("the terminal", "Redirect its input and output to files."),
        Activity::Poll => (
            "input or a timeout",
            "Find what should wake it and have that come sooner, shorten the timeout or an event \
             loop's sleeps, or work meanwhile.",
        ),
        _ => return None,
    })
}

fn waiting(times: &Times, waits: &Group) -> Option<Finding> {
    // Calls that hardly wait are the kernel's work.
    let whole = Some(times.whole_calls(waits)).filter(|all| waits.seconds() > 0.1 * all.seconds());
    let (main, whole) = (waits.main()?, whole.as_ref().unwrap_or(waits));
    let stake = times.with_team(whole);
    if !times.matters(stake.seconds) || !whole.has_enough_samples() {
        return None;
    }
    let ((what, advice), time) = (cause(main.activity)?, times.of_run(whole.seconds()));
    let of_object = waits.sum(|it| if it.object == main.object { it.seconds } else { 0.0 });
    let is_one = !main.object.is_empty() && of_object > 0.5 * waits.seconds();
    let is_mixed =
        waits.entries().any(|it| it.activity != main.activity && it.seconds > 0.2 * main.seconds);
    let what = if is_mixed { format!("on files, mostly {what}") } else { what.into() };
    let title = match (is_file_wait(main.activity), is_one) {
        (true, true) => format!("The program spends {time} {what} {}", name(&main.object)),
        (true, false) => format!("The program spends {time} {what} files"),
        (false, _) => format!("The program waits for {what} for {time}"),
    };
    let who = times.idlest_rank().map_or("It".into(), |(rank, _)| format!("Above all {rank}"));
    let mut text = format!("{who} waits longest {}", in_call_and_caller(&main.place));
    if !main.object.is_empty() {
        text += &format!(", on {}", name(&main.object));
    }
    let others = times.ranks_waiting_for(whole).unwrap_or_default();
    text += &format!(".{others}{}", times.line_hint([&main.place]));
    Some(times.finding(stake, title, text, advice.into()))
}

struct Io;

impl Check for Io {
    const ORDER: u32 = 45;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        if let Some(times) = &Times::if_mostly_known(evidence) {
            let all = times.select(|entry| cause(entry.activity).is_some());
            let all = all.filter(|entry| !times.is_pools_own(entry));
            let kinds = all.split_by(|entry| Some(entry.activity).filter(|it| !is_file_wait(*it)));
            let mut found = Vec::from_iter(kinds.iter().filter_map(|waits| waiting(times, waits)));
            found.extend(copying(times, &found));
            return Ok(found);
        }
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
            return found(share, kernel_in_words(task));
        }
        if worst(most_waiting).as_ref().is_some_and(is_long) {
            return Err("its waiting may have been for a CPU".into());
        }
        waiting.map(|_| vec![]).ok_or("it needs several samples of the program's I/O".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planted::*;

    #[test]
    fn the_file_the_call_and_the_line_are_named() {
        let with = |seconds| {
            let mut sync = entry(FileSync, "save", 40, seconds);
            (sync.object, sync.place.call) = ("/data/log".into(), "fsync".into());
            run([sync, entry(Computing, "step", 7, 100.0 - seconds)])
        };
        let (share, words) = only(plugin, &with(35.0));
        assert!(share == 35.0 && words.contains("syncing /data/log"), "{words}");
        assert!(words.contains("in fsync, called from save (solver.c:40)"), "{words}");
        assert_eq!(findings(plugin, &with(5.0)), []);
    }

    #[test]
    fn the_kernels_work_for_a_sync_is_no_second_finding() {
        let entries = [FileSync, SystemCall].map(|activity| {
            let mut sync = entry(activity, "save", 40, 50.0);
            sync.place.call = "fsync".into();
            sync
        });
        let mut evidence = run(entries);
        let task = &mut evidence.nodes[0].tasks[0];
        (task.system_seconds, task.io_bytes) = (task.cpu_seconds, Some(1e12));
        assert!(only(plugin, &evidence).1.contains("Sync once"));
    }

    #[test]
    fn a_pools_own_thread_may_poll() {
        let with = |is_installed| {
            let mut poll = in_python(entry(Poll, "select", 415, 30.0));
            poll.place.is_installed = is_installed;
            run([poll, native(NUMPY, "work", 7, 70.0)])
        };
        assert_eq!(only(plugin, &with(false)).0, 30.0);
        assert_eq!(findings(plugin, &with(true)), []);
    }
}
