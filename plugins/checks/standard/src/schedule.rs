//! Loops whose iterations are unevenly divided among OpenMP's threads.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement};
use perfrig_settings::format::quantity;

use crate::teams::Teams;
use crate::words::function;

export_check!(Schedule, "schedule", "Uneven parallel loops");

/// How much more CPU time than the mean the busiest thread has had in the parallel regions. A lack
/// of CPUs does not add to that. 0 with several ranks, whose threads are not told apart.
fn by_samples(Teams { times, team }: &Teams) -> f64 {
    let work =
        times.evidence.thread_work.get(..team.threads as usize).filter(|_| times.ranks() == 1.0);
    let serial: f64 = team.serial_places.iter().map(|cause| cause.thread_seconds).sum();
    // Where threads fetch their work, one that lacks a CPU gets less of it.
    let is_fixed =
        team.schedules.is_empty() && team.time.imbalance_seconds > team.time.overhead_seconds;
    let main = team.barriers.first().filter(|barrier| is_fixed && barrier.slowest_thread.is_some());
    let excess = |work: &[f64]| work[0] - work.iter().sum::<f64>() / work.len() as f64 - serial;
    main.and(work).map_or(0.0, excess)
}

fn finding(teams: &Teams) -> Option<Finding> {
    let Teams { times, team } = teams;
    let barriers = || team.barriers.iter().filter(|barrier| !teams.is_tiny(barrier));
    let (main, waiting) =
        (barriers().next()?, barriers().map(|it| it.waiting_seconds).sum::<f64>());
    // Waits for a lock make a thread seem to have more work.
    let own = times.surely_own(waiting, team.threads).max(by_samples(teams).min(waiting));
    let seconds = own - team.time.lock_seconds;
    if !times.matters(seconds) {
        return None;
    }
    let (at, threads) = (function(&main.place), f64::from(main.threads));
    let who = main.slowest_thread.map_or("the slowest thread".into(), |it| format!("thread {it}"));
    let mut text = format!(
        "In the parallel work that ends in {at}, {who} works for {}, against a mean of {}.",
        quantity(main.longest_seconds, "s"),
        quantity(main.longest_seconds - main.waiting_seconds, "s"),
    );
    if let Some(work) = times.hottest().filter(|work| work.function != main.place.function) {
        text += &format!(" The heaviest work is in {}.", function(work));
    }
    text += &times.line_hint([&main.place]);
    let time = times.of_run(waiting);
    let is_alone = main.waiting_seconds > 0.95 * main.longest_seconds * (1.0 - 1.0 / threads);
    let advice = format!(
        "Use schedule(dynamic) or schedule(guided) on that loop, or divide its iterations by their cost.{}",
        if is_alone {
            " If it is a single or master section, share its work or add nowait."
        } else {
            ""
        }
    );
    let title = format!("A loop's schedule is uneven: threads wait for the slowest for {time}");
    Some(teams.finding(seconds, title, text, advice))
}

struct Schedule;

impl Check for Schedule {
    const ORDER: u32 = 49;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Teams::new(evidence)?)))
    }
}
