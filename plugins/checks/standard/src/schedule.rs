//! Loops whose iterations are unevenly divided among OpenMP's threads.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement};
use perfrig_settings::format::quantity;

use crate::teams::Teams;
use crate::words::function;

export_check!(Schedule, "schedule", "Uneven parallel loops");

fn finding(teams: &Teams) -> Option<Finding> {
    let Teams { times, team } = teams;
    let barriers = || team.barriers.iter().filter(|barrier| !teams.is_tiny(barrier));
    let (main, waiting) =
        (barriers().next()?, barriers().map(|it| it.waiting_seconds).sum::<f64>());
    // Waits for a lock make a thread seem to have more work.
    let seconds = (waiting - team.time.lock_seconds) * times.own_part_of_waits();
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
    Some(times.finding(teams.stake(seconds), title, text, advice))
}

struct Schedule;

impl Check for Schedule {
    const ORDER: u32 = 49;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Teams::new(evidence)?)))
    }
}
