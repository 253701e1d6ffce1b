//! Threads that wait for one of OpenMP's critical sections or locks.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::count;

use crate::teams::Teams;
use crate::words::function;

export_check!(Critical, "critical", "Critical sections");

fn finding(teams: &Teams) -> Option<Finding> {
    let (Teams { times, team }, lock) = (teams, teams.team.locks.first()?);
    // The holder needs a CPU too.
    let seconds = team.time.lock_seconds * (1.0 - times.starved);
    if !times.matters(seconds) {
        return None;
    }
    let (what, remedy) = match lock.place.call.as_str() {
        "!$omp ordered" => {
            ("their turn in an ordered section", "or store the results and use them after the loop")
        }
        "!$omp atomic" => ("an atomic update that takes a lock", "or use a reduction"),
        "!$omp critical" => {
            ("a critical section", "or use a reduction, or data of its own for each thread")
        }
        _ => ("a lock of OpenMP's", "or give each thread data of its own"),
    };
    let (at, threads) = (function(&lock.place), team.threads);
    let waiting = f64::from(threads) * lock.seconds / times.wall;
    let title = format!("Threads wait for {what} for {}", times.of_run(team.time.lock_seconds));
    let text = format!(
        "On average {waiting:.1} of {threads} threads wait at {} in {at}, which is entered {} times.{}",
        lock.place.call,
        count(lock.count as f64),
        times.line_hint([&lock.place])
    );
    let advice = format!("Move work out of the section that begins in {at}, {remedy}.");
    // The thread that comes last is waited for once more, at the next barrier.
    let after = times.surely_own(team.time.imbalance_seconds, threads).min(seconds);
    Some(teams.finding(seconds + after, title, text, advice))
}

struct Critical;

impl Check for Critical {
    const ORDER: u32 = 26;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Teams::new(evidence)?)))
    }
}
