//! Parallel regions, loops and chunks with too little work to pay for the threads' meeting.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_sdk::parallel::Region;
use perfrig_settings::format::count;

use crate::group::heaviest;
use crate::teams::{TINY_SECONDS, Teams};
use crate::words::function;

export_check!(SmallRegions, "small_regions", "Parallel regions that are too small");

/// For each second of the run. Fewer cannot cost a tenth of it, unless threads lack CPUs.
const LEAST_RATE: f64 = 500.0;

const QUICKEST_MEETING: f64 = 0.5e-6;

fn microseconds(seconds: f64) -> String {
    format!("{:.1} µs", 1e6 * seconds)
}

/// The seconds that are lost, and those of them that a lack of CPUs cannot explain; the title's
/// start, the evidence and the advice.
type Case = ([f64; 2], &'static str, String, String);

/// For what was lost in `count` meetings.
fn with_own(teams: &Teams, lost: f64, count: u64) -> [f64; 2] {
    let least = QUICKEST_MEETING / teams.each(1.0, count);
    [lost, teams.times.surely_own(lost, teams.team.threads).max(least.min(lost))]
}

fn regions(teams: &Teams) -> Option<Case> {
    let work = |region: &Region| teams.each(region.time.work_seconds, region.count);
    let lost = |region: &Region| region.time.overhead_seconds + region.time.imbalance_seconds;
    // Starting a team that has gone to sleep takes longer.
    let is_small = |it: &&Region| {
        work(it)
            < TINY_SECONDS
                .max(teams.each(it.time.overhead_seconds, it.count).min(8.0 * TINY_SECONDS))
    };
    let small =
        || teams.team.regions.iter().filter(|it| it.time.task_seconds == 0.0).filter(is_small);
    let (main, starts) =
        (heaviest(small(), |it| lost(it))?, small().map(|it| it.count).sum::<u64>());
    (teams.each(teams.times.seconds_of(1.0), starts) < 1.0 / LEAST_RATE).then_some(())?;
    let at = function(&main.place);
    let mut text = format!(
        "The region in {at} is started {} times. Each time a thread works for {}, and loses {} in starting and waiting.",
        count(main.count as f64),
        microseconds(work(main)),
        microseconds(teams.each(lost(main), main.count)),
    );
    if let others @ 1.. = small().filter(|it| lost(it) > 0.1 * lost(main)).count() - 1 {
        text += &format!(" It is the costliest of {} such regions.", others + 1);
    }
    let advice = format!(
        "Parallelise a loop further out than that in {at}, join neighbouring regions, or keep small \
         loops serial with an if clause. Fewer threads may be faster."
    );
    let text = text + &teams.times.line_hint([&main.place]);
    Some((
        with_own(teams, small().map(lost).sum(), starts),
        "Parallel regions are too small to pay for their start",
        text,
        advice,
    ))
}

fn barriers(teams: &Teams) -> Option<Case> {
    let tiny = || teams.team.barriers.iter().filter(|barrier| teams.is_tiny(barrier));
    let main = heaviest(tiny(), |barrier| barrier.count as f64)?;
    let starts: u64 = teams.team.regions.iter().map(|region| region.count).sum();
    let is_frequent = teams.each(teams.times.seconds_of(1.0), main.count) < 1.0 / LEAST_RATE;
    (is_frequent && main.count > starts.saturating_mul(2)).then_some(())?;
    let at = function(&main.place);
    let text = format!(
        "The threads meet {} times at the barrier in {at}, after {} of work each.{}",
        count(main.count as f64),
        microseconds(teams.each(main.longest_seconds - main.waiting_seconds, main.count)),
        teams.times.line_hint([&main.place])
    );
    let advice =
        format!("Add nowait to the loop in {at} where that is safe, or give each loop more work.");
    let overhead: f64 = teams.team.regions.iter().map(|it| it.time.overhead_seconds).sum();
    let seconds = overhead + tiny().map(|barrier| barrier.waiting_seconds).sum::<f64>();
    Some((
        with_own(teams, seconds, main.count),
        "Loops are too small to pay for their barriers",
        text,
        advice,
    ))
}

fn chunks(teams: &Teams) -> Option<Case> {
    let main = teams.team.schedules.first()?;
    let (at, number) = (function(&main.place), count(main.count as f64));
    let text = format!(
        "The loop in {at} fetches iterations about {number} times.{}",
        teams.times.line_hint([&main.place])
    );
    let advice = format!(
        "Give the loop in {at} a larger chunk, as in schedule(dynamic, 1000), or schedule(guided)."
    );
    let seconds = teams.team.schedules.iter().map(|it| it.seconds).sum();
    Some((
        [seconds, teams.times.on_cpus(seconds)],
        "A loop's chunks are too small to pay for their scheduling",
        text,
        advice,
    ))
}

fn finding(teams: &Teams) -> Option<Finding> {
    let cases = [regions(teams), barriers(teams), chunks(teams)].into_iter().flatten();
    let (([lost, seconds], title, text, advice), times) =
        (heaviest(cases, |case| case.0[1])?, &teams.times);
    let title = format!("{title}: {} is lost", times.of_run(lost));
    times.matters(seconds).then(|| teams.finding(seconds, title, text, advice))
}

struct SmallRegions;

impl Check for SmallRegions {
    const ORDER: u32 = 49;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Teams::new(evidence)?)))
    }
}
