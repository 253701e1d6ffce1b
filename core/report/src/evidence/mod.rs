//! Gathers what the checks judge. The facts on which the report's own figures depend, such as a
//! lack of CPUs, are settled here, so that they hold whichever checks are installed.

mod cpus;
mod memory;
mod nodes;
mod recorded;

use perfrig_experiment::{CallPaths, Experiment, PassRecord, Rank, WindowEnd};
use perfrig_sdk::check::{Evidence, Overhead};
use perfrig_settings::format::{counted, shortened};

use crate::calls::{Calls, Efficiency};
use crate::series::Trace;
use crate::summary::Summary;

/// A shorter run is mostly its own start.
pub const SHORTEST_SECONDS: f64 = 0.5;

/// Why no ordinary check is asked about a run.
pub fn obstacle(is_partial: bool, seconds: f64) -> Option<&'static str> {
    let partial = is_partial.then_some("the measurement is partial");
    partial.or((seconds < SHORTEST_SECONDS).then_some("the run is too short"))
}

/// How a pass's record falls short of the whole run.
pub fn gaps(pass: &PassRecord) -> Vec<String> {
    let (missing, planned) = (pass.missing_ranks(), pass.plan.processes);
    let unended = pass.ranks.iter().filter(|rank| !rank.is_finished()).count();
    let gaps = [
        (!missing.is_empty()).then(|| {
            let (count, list) =
                (missing.len(), shortened(&perfrig_machine::cpus::format(&missing), 200));
            format!("There is no record of {count} of the {planned} ranks: {list}.")
        }),
        (unended > 0).then(|| match planned {
            1 => "The program's end was not recorded.".into(),
            _ => format!("The end of {} was not recorded.", counted(unended as f64, "rank")),
        }),
        (pass.ranks.iter().any(|rank| rank.suspended_seconds > 0.0))
            .then(|| "The run was suspended for some of its wall time.".into()),
        (pass.outcomes().any(|outcome| outcome.remarks.misses_ranks))
            .then(|| "The ranks that srun started inside the command were missed.".into()),
    ];
    gaps.into_iter().flatten().collect()
}

/// Whether it was ended from outside, or not seen to its end. A shell or a launcher passes a signal
/// on as a status, and `timeout` has one of its own.
fn is_cut_short(pass: &PassRecord) -> bool {
    // HUP, INT, QUIT, KILL, ALRM, TERM and XCPU.
    const SIGNALS: [u8; 7] = [1, 2, 3, 9, 14, 15, 24];
    const TIMED_OUT: u8 = 124;
    let is_from_outside = |status: u8| {
        status == TIMED_OUT || status.checked_sub(128).is_some_and(|rest| SIGNALS.contains(&rest))
    };
    let is_cut = |rank: &Rank| match (rank.exit, rank.window.and_then(|window| window.end)) {
        _ if rank.was_interrupted => true,
        (_, Some(WindowEnd::TimeOver | WindowEnd::Stopped)) | (None, None) => true,
        (exit, _) => exit.is_some_and(|exit| is_from_outside(exit.status())),
    };
    // A launcher ends the other ranks when one fails.
    let has_failed =
        |rank: &Rank| !is_cut(rank) && rank.exit.is_some_and(|exit| exit.status() != 0);
    pass.ranks.iter().any(is_cut) && !pass.ranks.iter().any(has_failed)
}

/// What the tasks used and were given.
pub fn of_pass(pass: &PassRecord, traces: &[Trace]) -> Evidence {
    let mut evidence = Evidence::default();
    evidence.wall_seconds = pass.wall_seconds();
    (evidence.ranks, evidence.threads) = (Some(pass.plan.processes), pass.plan.threads);
    // An end that came after the window has no bearing on its figures.
    let ran_on = pass.window().is_some_and(|window| window.end == Some(WindowEnd::TimeOver));
    evidence.exit = pass.exit().filter(|_| !ran_on);
    evidence.is_cut_short = is_cut_short(pass);
    let end = pass.window().and_then(|window| window.end);
    evidence.has_run_on = matches!(end, Some(WindowEnd::TimeOver | WindowEnd::Stopped));
    evidence.account.clone_from(&pass.account);
    (evidence.mpi, evidence.openmp) = (pass.mpi.clone(), pass.openmp.clone());
    evidence.nodes = nodes::of_pass(pass, traces);
    cpus::add_lacks(&mut evidence, pass);
    evidence
}

/// Adds what the plugins recorded in `pass`, and what the other passes tell.
pub fn add_experiment(
    evidence: &mut Evidence,
    experiment: &Experiment,
    pass: &PassRecord,
    summary: &Summary,
) {
    evidence.threads = evidence.threads.or(experiment.settings.inherited_threads);
    evidence.readings = recorded::readings(pass);
    evidence.breakdowns = summary.breakdowns.iter().map(|joined| joined.breakdown()).collect();
    evidence.counters = summary.counters.iter().map(recorded::counters).collect();
    // The job's memory must also suffice for the other passes.
    let mut ceilings = Vec::new();
    for each in &experiment.passes {
        let others = (each.number != pass.number).then(|| nodes::of_pass(each, &[]));
        let nodes = others.as_ref().unwrap_or(&evidence.nodes);
        ceilings.push(highest(nodes.iter().map(|node| node.memory.ceiling)));
        let cpu_seconds = nodes.iter().map(|node| node.sum(|task| task.cpu_seconds)).sum();
        let groups = evidence.counters.iter_mut().zip(&summary.counters);
        for (group, _) in groups.filter(|(_, counted)| counted.pass == each.number) {
            group.cpu_seconds = cpu_seconds;
        }
    }
    // The rest of a run may need any amount.
    evidence.memory_ceiling = highest(ceilings.into_iter()).filter(|_| pass.window().is_none());
}

/// `None` unless all are known.
fn highest(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    values.reduce(|a, b| Some(a?.max(b?)))?
}

/// Of a Slurm job.
pub fn of_step<'a>(traces: impl Iterator<Item = &'a Trace>) -> Evidence {
    let mut evidence = Evidence::default();
    evidence.nodes = nodes::of_step(traces);
    evidence.ranks = Some(evidence.tasks().count() as u32);
    evidence.wall_seconds = evidence.tasks().map(|task| task.wall_seconds).fold(0.0, f64::max);
    evidence
}

/// Comes last, since the rest decides whether the profile's times can be trusted. Gives the
/// efficiencies that they can bear.
pub fn add_profile(
    evidence: &mut Evidence,
    overview: &CallPaths,
    calls: Option<&Calls>,
) -> Option<Efficiency> {
    // The overhead is CPU time, which other work stretches like the rest.
    let taken = evidence.starvation.as_ref().map_or(0.0, |starvation| starvation.share);
    let mut overhead = Overhead::default();
    (overhead.seconds, overhead.is_calibrated) = (overview.overhead_seconds, overview.calibrated);
    overhead.share = (overhead.seconds / ((1.0 - taken) * evidence.wall_seconds)).min(1.0);
    overhead.distorts = overhead.share > CallPaths::DISTORTING;
    let distortion = overhead.distorts.then_some("the measurement's overhead distorts the profile");
    evidence.overhead = overview.samples.is_none().then_some(overhead);

    let calls = calls?;
    evidence.functions.clone_from(&calls.functions);
    evidence.thread_work.clone_from(&calls.thread_work);
    let trusted = || {
        obstacle(evidence.is_partial, evidence.wall_seconds).map_or(Ok(()), Err)?;
        let parallel = calls.parallel.as_ref()?;
        // Samples hold CPU times, so their useful times are good even then.
        if !parallel.team.is_sampled {
            evidence.had_cpus().map_err(|why| why.0)?;
        }
        distortion.map_or(Ok(parallel), |why| Err(String::from(why)))
    };
    let parallel = trusted().map_err(|why| evidence.why_no_team = why).ok()?;
    evidence.team = Some(parallel.team.clone());
    let balance = Efficiency { parallel: None, communication: None, ..parallel.efficiency };
    Some(if evidence.had_cpus().is_ok() { parallel.efficiency } else { balance })
}
