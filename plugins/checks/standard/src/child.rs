//! Waiting for child processes. A shell, `make` or a parent of workers is there to do so.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Kind};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{count, quantity};

use crate::group::{Group, Stake, heaviest, is_work};
use crate::times::Times;
use crate::words::{doing, in_call_and_caller, is_own_code, name, place};

export_check!(Child, "child", "Waiting for child processes");

/// Fewer children in a row are steps that most likely need each other.
const FEWEST_IN_ROW: u64 = 4;
const FEWEST_STARTS: u64 = 50;
/// A process with less CPU time is mostly its own start.
const SHORT_SECONDS: f64 = 0.01;
const STARTING: Limit = Limit::share("time in starting processes", 0.3);

/// Of one line of the user's that starts another program.
fn finding(times: &Times, waits: &Group) -> Option<Finding> {
    let (main, cause) = (waits.main()?, waits.main_cause());
    let elapsed = waits.sum(|entry| entry.elapsed_seconds);
    let child = cause.map_or(&main.object, |cause| &cause.place.program);
    // A fork runs the user's own code, where the other checks find its faults.
    if *child == main.place.program || !waits.has_enough_samples() {
        return None;
    }
    let (at, mut stake) = (place(&main.place), times.blocked_causes(waits));
    stake.add(waits.seconds(), waits);
    let advice = if times.matters(stake.seconds) {
        format!("Shorten the child's wait, or go on working in {at} while the child runs.")
    } else {
        let working = times.select(|entry| {
            let has_cpu = is_work(entry.activity) && entry.activity != Activity::WaitingForCpu;
            has_cpu && entry.place.program == main.place.program
        });
        let spare = waits.sum(|entry| entry.spare_cpu_seconds * times.own(entry));
        let started = times.account.programs.iter().find(|program| program.command == *child);
        let is_row = started.is_some_and(|it| it.started >= FEWEST_IN_ROW * times.ranks() as u64)
            && times.account.workers < 1.5;
        stake.seconds = if is_row { spare } else { spare.min(working.seconds()) };
        format!(
            "Start the children side by side, or go on working while they run, and wait in {at} \
             only when a result is needed."
        )
    };
    let named = if child.is_empty() { String::new() } else { format!(", {},", name(child)) };
    let title =
        format!("The program waits for a child process{named} for {}", times.of_run(elapsed));
    let mut text = format!("It waits {}.", in_call_and_caller(&main.place));
    if let Some(cause) = cause {
        text += &format!(" Meanwhile the child is mostly {}.", doing(cause));
    }
    text += &times.line_hint([&main.place]);
    times.matters(stake.seconds).then(|| times.finding(stake, title, text, advice))
}

/// Thousands of short commands lose their time in the kernel and the loader.
fn many_starts(times: &Times) -> Option<Finding> {
    let programs = &times.account.programs;
    let starts: u64 = programs.iter().map(|program| program.started + program.forks).sum();
    let each =
        programs.iter().filter_map(|program| program.cpu_seconds).sum::<f64>() / starts as f64;
    if starts < FEWEST_STARTS * times.ranks() as u64 || each > SHORT_SECONDS {
        return None;
    }
    let kinds = [Kind::Kernel, Kind::Memory, Kind::Other];
    let seconds = times.wall * kinds.iter().map(|kind| times.account.share(*kind)).sum::<f64>();
    let is_brief = |name: &str| {
        let program = programs.iter().find(|program| program.command == name);
        program.is_some_and(|program| program.started >= FEWEST_STARTS)
    };
    let brief =
        times.select(|it| it.activity == Activity::Computing && is_brief(&it.place.program));
    let mut stake = Stake::default();
    stake.add(seconds, &times.select(|entry| kinds.contains(&entry.activity.kind())));
    stake.add(brief.seconds(), &brief);
    let waits = times.select(|entry| entry.activity == Activity::Child);
    let own = heaviest(waits.entries().filter(|it| is_own_code(&it.place)), |it| it.thread_seconds);
    stake.add(0.0, &waits);
    // As for the output of `$(command)`.
    let outputs = times.select(|entry| {
        let is_child = entry.object.is_empty() || entry.object == entry.place.program;
        entry.activity == Activity::PipeRead && (is_child || is_brief(&entry.object))
    });
    stake.add(times.own_seconds(&outputs), &outputs);

    let most = heaviest(programs, |program| program.started.max(program.forks) as f64)?;
    let mut text = format!(
        "It started {} processes, one for each {} of CPU time; {} of them ran {}.",
        count(starts as f64),
        quantity(each, "s"),
        count(most.started.max(most.forks) as f64),
        name(&most.command),
    );
    if let Some(wait) = own.or(waits.main()) {
        text += &format!(" It waits for them {}.", in_call_and_caller(&wait.place));
        text += &times.line_hint([&wait.place]);
    }
    let title = format!("Starting short child processes takes {}", times.of_run(stake.seconds));
    let advice = "Give one process many items at a time, or do that work without starting one.";
    STARTING
        .is_reached_by(times.share(stake.seconds))
        .then(|| times.finding(stake, title, text, advice.into()))
}

struct Child;

impl Check for Child {
    const ORDER: u32 = 42;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        if let Some(finding) = many_starts(&times) {
            return Ok(vec![finding]);
        }
        let own = times.select(|it| it.activity == Activity::Child && is_own_code(&it.place));
        let lines = own.split_by(|entry| &entry.place);
        Ok(lines.iter().filter_map(|waits| finding(&times, waits)).take(3).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::plugin;
    use crate::planted::*;

    #[test]
    fn a_child_that_sleeps_is_blamed_on_the_line_that_waits() {
        let nap = installed("sleep", entry(Sleep, "", 0, 60.0));
        let wait = idle(behind(entry(Child, "convert", 21, 60.0), &[&nap]));
        let (share, words) = only(plugin, &run([wait, nap, entry(Computing, "step", 7, 40.0)]));
        assert!(share == 60.0 && words.contains("convert (solver.c:21)"), "{words}");
    }

    #[test]
    fn waiting_for_work_is_a_fault_only_if_there_is_other_work_to_do() {
        let with = |child: &str, parent: Option<&str>, own| {
            let work = installed(child, entry(Computing, "", 0, 100.0 - own));
            let wait = idle(behind(entry(Child, "convert", 21, 100.0 - own), &[&work]));
            let wait = parent.map_or(wait.clone(), |parent| installed(parent, wait));
            run([wait, work, entry(Computing, "step", 7, own)])
        };
        assert_eq!(only(plugin, &with("gzip", None, 30.0)).0, 30.0);
        for healthy in [with("gzip", None, 1.0), with("solver", None, 30.0)] {
            assert_eq!(findings(plugin, &healthy), []);
        }
        assert_eq!(findings(plugin, &with("cc1", Some("make"), 30.0)), []);
    }
}
