//! Pipes: the program that holds a pipeline up, or an end outside the job that does.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Cause, Entry};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::percent;

use crate::group::{Group, Stake, heaviest, is_work};
use crate::times::Times;
use crate::words::{doing, in_call, in_call_and_caller, is_own_code};
use crate::words::{name, place};

export_check!(Pipe, "pipe", "Waiting for pipes");

/// Every pipeline has a slowest stage. It is a fault only if it is far behind the others.
const GAIN: Limit = Limit::share("gain from a faster stage", 0.3);

fn is_pipe(entry: &Entry) -> bool {
    matches!(entry.activity, Activity::PipeRead | Activity::PipeWrite)
}

/// The program that it waits for longest.
fn culprit(entry: &Entry) -> &str {
    let mut programs = BTreeMap::<&str, f64>::new();
    for cause in &entry.causes {
        *programs.entry(&cause.place.program).or_default() += cause.thread_seconds;
    }
    heaviest(programs, |(_, seconds)| *seconds).map_or("", |(program, _)| program)
}

fn from_outside(times: &Times, waits: &Group) -> Option<Finding> {
    let (main, stake) = (waits.main()?, times.with_team(waits));
    let (what, advice) = match main.activity {
        Activity::PipeRead => (
            "input from a pipe",
            "Speed up the program that writes to the pipe, or read its output from a file.",
        ),
        _ => (
            "the reader of its output pipe",
            "Speed up the program that reads the pipe, write less, or write to a file.",
        ),
    };
    let title = format!("The program waits for {what} for {}", times.of_run(waits.seconds()));
    let other_end = match main.object.as_str() {
        "" => "The other end is outside the job: to see it, measure the whole pipeline with sh -c."
            .into(),
        program => format!("At the other end is {}.", name(program)),
    };
    let (at, hint) = (in_call_and_caller(&main.place), times.line_hint([&main.place]));
    let text = format!("It waits {at}. {other_end}{hint}");
    (times.matters(stake.seconds) && waits.has_enough_samples())
        .then(|| times.finding(stake, title, text, advice.into()))
}

/// What a faster stage would save, until the next busiest one is the slowest.
fn gain_of_stage(times: &Times, stages: &[Group], slowest: &Cause) -> Option<f64> {
    let waits = || stages.iter().flat_map(Group::entries);
    let writers = || waits().filter(|wait| wait.activity == Activity::PipeWrite);
    // A tool that only feeds the user's program, or only takes its output, has nothing better to do.
    let is_held_up = waits().any(|wait| wait.seconds > 0.05 * times.wall)
        || writers().any(|wait| !wait.place.is_installed || slowest.place.is_installed)
        || (writers().count() > 0 && stages.len() > 1);
    let blocked = |stage: &Group| stage.sum(|wait| wait.elapsed_seconds * times.own(wait));
    let least = stages.iter().map(blocked).reduce(f64::min).filter(|_| is_held_up)?;
    let cpu_seconds = |command: &str| {
        times.account.programs.iter().find(|program| program.command == command)?.cpu_seconds
    };
    let program = slowest.place.program.as_str();
    let all = times.select(is_pipe);
    let linked = all.entries().filter(|it| it.object == program || culprit(it) == program);
    let others = linked.flat_map(|wait| [&wait.place.program, &wait.object]);
    let others = others.filter(|other| *other != program).filter_map(|other| cpu_seconds(other));
    let lead = cpu_seconds(program).map(|own| own - others.fold(0.0, f64::max));
    Some(least.min(lead.map_or(least, |lead| lead / times.ranks())))
}

fn held_up(times: &Times, waits: &Group) -> Option<Finding> {
    let slowest = waits.main_cause().filter(|_| waits.has_enough_samples())?;
    let elapsed = |stage: &Group| stage.sum(|wait| wait.elapsed_seconds);
    let mut stages = waits.split_by(|wait| &wait.place.program);
    stages.retain(|stage| elapsed(stage) >= Finding::LEAST_SHARE * times.wall);
    stages.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));

    let (program, at) = (name(&slowest.place.program), place(&slowest.place));
    let mut stake = times.blocked_causes(waits);
    stake.add(times.own_seconds(waits), waits);
    let advice = if is_work(slowest.activity) {
        let seconds = gain_of_stage(times, &stages, slowest)?;
        stake = Stake { seconds, ..stake };
        GAIN.is_reached_by(times.share(seconds)).then_some(())?;
        match is_own_code(&slowest.place) {
            true => {
                format!("Speed up {at}, or divide the input among several copies of {program}.")
            }
            false => format!(
                "Give {program} cheaper options or several threads, replace it with a faster \
                 program, or divide the input among several copies of it."
            ),
        }
    } else {
        format!("Remove or shorten the wait in {at}.")
    };
    let mut text = format!("It is mostly {}.", doing(slowest));
    let mut told = BTreeSet::new();
    for stage in stages.iter().take(3) {
        let wait = stage.main()?;
        let verb = if wait.activity == Activity::PipeRead { "read" } else { "write to" };
        let (waiter, share) = (name(&wait.place.program), (elapsed(stage) / times.wall).min(1.0));
        text += &format!(" For {} of the run, {waiter} waits to {verb} a pipe", percent(share));
        text += &match is_own_code(&wait.place) {
            true => format!(" {}.", in_call(&wait.place)),
            false => ".".into(),
        };
        told.insert(&wait.place);
    }
    text += &times.line_hint([&slowest.place].into_iter().chain(told));
    let title = format!("The pipeline waits for {program}, which holds the others up");
    times.matters(stake.seconds).then(|| times.finding(stake, title, text, advice))
}

struct Pipe;

impl Check for Pipe {
    const ORDER: u32 = 43;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        let all = times.select(|entry| is_pipe(entry) && !times.is_pools_own(entry));
        let inside = all.filter(|entry| !entry.causes.is_empty());
        let inside = inside.split_by(culprit);
        let slowest = inside.iter().filter_map(|waits| held_up(&times, waits));
        let mut found = Vec::from_iter(heaviest(slowest, |finding| finding.share));
        let outside = all.filter(|entry| entry.causes.is_empty());
        for waits in outside.split_by(|entry| entry.activity) {
            let Some(mut finding) = from_outside(&times, &waits) else { continue };
            // The stages behind the one that waits for the outside wait for the same.
            if let Some(first) =
                found.first().filter(|it| !it.explains.is_disjoint(&finding.explains))
            {
                finding.share = finding.share.max(first.share);
                finding.explains.extend(found.remove(0).explains);
            }
            found.push(finding);
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::account::ProgramUse;

    use super::*;
    use crate::planted::*;

    fn pipeline(first_seconds: f64) -> Evidence {
        let packing = installed("xz", entry(Computing, "", 0, 100.0));
        let wait = idle(behind(entry(PipeWrite, "emit", 9, 100.0 - first_seconds), &[&packing]));
        let mut evidence = run([wait, packing]);
        for (command, seconds) in [("xz", 100.0), ("solver", first_seconds)] {
            let mut program = ProgramUse::default();
            (program.command, program.cpu_seconds) = (command.into(), Some(seconds));
            evidence.account.as_mut().unwrap().programs.push(program);
        }
        evidence
    }

    #[test]
    fn the_slowest_stage_is_named_if_it_is_far_behind() {
        let (share, words) = only(plugin, &pipeline(20.0));
        assert!(share == 80.0 && words.contains("waits for xz"), "{words}");
        assert!(words.contains("emit (solver.c:9)"), "{words}");
        assert_eq!(findings(plugin, &pipeline(85.0)), []);
    }

    #[test]
    fn a_tool_that_takes_the_output_is_not_held_up() {
        let work = entry(Computing, "step", 7, 100.0);
        let tee = idle(behind(installed("tee", entry(PipeRead, "", 0, 100.0)), &[&work]));
        assert_eq!(findings(plugin, &run([tee, work])), []);
    }

    #[test]
    fn input_from_outside_is_said_to_be_so() {
        let evidence = run([entry(PipeRead, "load", 4, 70.0), entry(Computing, "step", 7, 30.0)]);
        let (share, words) = only(plugin, &evidence);
        assert!(share == 70.0 && words.contains("outside the job"), "{words}");
    }

    #[test]
    fn the_pipes_of_a_python_pool_are_no_pipeline() {
        let with = |call: &str| {
            let work = among(2.0, native(NUMPY, "prepare", 7, 50.0));
            let mut wait = among(2.0, in_python(entry(PipeRead, "main", 3, 50.0)));
            (wait.object, wait.place.call) = ("python3".into(), call.into());
            findings(plugin, &run([behind(wait, &[&work]), work])).len()
        };
        assert_eq!([with("BaseContext.Pool"), with("read")], [0, 1]);
    }
}
