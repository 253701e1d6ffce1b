//! Loops whose iterations are unevenly divided among OpenMP's threads.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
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
    // So do calls of MPI inside the region.
    let in_mpi = times
        .evidence
        .mpi
        .as_ref()
        .map_or(0.0, |mpi| (mpi.time.seconds() - team.time.mpi_seconds).max(0.0));
    let seconds = own - team.time.lock_seconds - in_mpi;
    if !times.matters(seconds) {
        return None;
    }
    let at = function(&main.place);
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
    let advice = "If that is a loop, use schedule(dynamic) or schedule(guided), or divide its iterations by their \
        cost. If one thread has a single, master or longer section there, share that work among all.";
    let title =
        format!("The work of a parallel loop or section is uneven: threads wait for {time}");
    Some(teams.finding(seconds, title, text, advice.into()))
}

struct Schedule;

impl Check for Schedule {
    const ORDER: u32 = 49;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Teams::new(evidence)?)))
    }
}
