//! Work that one thread does between the parallel regions.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{percent, quantity};

use crate::group::is_work;
use crate::teams::Teams;
use crate::words::function;

export_check!(Serial, "serial", "Serial parts between parallel regions");

/// With less, the threads have hardly worked, which `idle_cores` tells.
const LEAST_PARALLEL: f64 = 0.02;
/// A script that spends less in parallel regions only uses a library that has some.
const LEAST_PARALLEL_IN_PYTHON: f64 = 0.25;

fn finding(teams: &Teams) -> Option<Finding> {
    let Teams { times, team } = teams;
    let work = || team.serial_places.iter().filter(|cause| is_work(cause.activity));
    let (main, threads) = (work().next()?, f64::from(team.threads));
    let outside = team.time.seconds() - team.parallel_seconds - team.time.mpi_seconds;
    let blocked =
        team.serial_places.iter().filter(|it| !is_work(it.activity)).map(|it| it.thread_seconds);
    // Many functions may share it, and only the heaviest are listed.
    let listed: f64 = work().map(|cause| cause.thread_seconds).sum();
    let alone =
        listed.max((outside - blocked.sum::<f64>()) * (1.0 - times.starved).powi(2)).min(outside);
    let seconds = alone * (1.0 - 1.0 / threads.min(times.cpus()));
    let least = if times.is_python() { LEAST_PARALLEL_IN_PYTHON } else { LEAST_PARALLEL };
    if !times.matters(seconds)
        || team.time.work_seconds - outside / threads < least * times.seconds_of(1.0)
    {
        return None;
    }
    let at = function(&main.place);
    let title = format!("A serial part between the parallel regions takes {}", times.of_run(alone));
    let text = format!(
        "One of the {threads} threads works alone for {}. {} of that is in {at}.{}",
        quantity(alone, "s"),
        percent((main.thread_seconds / alone).min(1.0)),
        times.line_hint([&main.place])
    );
    let advice = format!("Put the work in {at} into a parallel loop, or use fewer threads.");
    Some(teams.finding(seconds, title, text, advice))
}

struct Serial;

impl Check for Serial {
    const ORDER: u32 = 49;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Teams::new(evidence)?)))
    }
}
