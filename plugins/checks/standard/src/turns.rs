//! Threads that wait for each other at conditions, semaphores and barriers.

use perfrig_sdk::Options;
use perfrig_sdk::account::Activity;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};

use crate::group::{Group, Stake};
use crate::python::{is_interpreted, is_python, is_up_to_library};
use crate::times::Times;
use crate::words::{in_call_and_caller, place};

export_check!(Turns, "turns", "Threads that wait for each other");

/// Any queue between threads has some waiting.
const WAITING: Limit = Limit::share("time in waiting", 0.25);

fn finding(times: &Times, waits: &Group) -> Option<Finding> {
    let (main, own) = (waits.main()?, times.own_seconds(waits));
    let workers = times.account.workers;
    let is_alone = workers < 1.2;
    let spare = waits.sum(|entry| entry.spare_cpu_seconds * times.own(entry));
    let mut stake = Stake::default();
    stake.add(if is_alone { own } else { own.min(spare) }, waits);
    let handing = times.running_in(waits, |call| {
        ["pthread_cond_", "pthread_barrier_", "sem_", "condition_variable"]
            .iter()
            .any(|part| call.contains(part))
    });
    stake.add(handing.seconds(), &handing);
    let own = own + handing.seconds();
    let is_long =
        times.matters(stake.seconds) && (is_alone || WAITING.is_reached_by(times.share(own)));
    if !is_long || !waits.has_enough_samples() {
        return None;
    }
    let (time, at) = (times.of_run(waits.seconds()), in_call_and_caller(&main.place));
    let remarks = times.line_hint([&main.place]);
    if is_alone {
        let title = format!("The program waits for a condition or a timeout for {time}");
        let text = format!("It waits {at}, while no other thread is at work.{remarks}");
        let advice = "Wake it as soon as there is work, or shorten the timeout.".into();
        return Some(times.finding(stake, title, text, advice));
    }
    let waiting = waits.sum(|entry| entry.thread_seconds) / times.wall;
    let text =
        format!("On average {waiting:.1} of {workers:.1} threads wait, mostly {at}.{remarks}");
    let work = times.hottest().map_or(String::new(), |at| format!(" in {}", place(at)));
    let gil = match times.hottest().is_some_and(is_interpreted) {
        true => " Python code runs side by side only in processes, or in a free-threaded build.",
        false => "",
    };
    let (title, advice) = match main.activity {
        Activity::Barrier => (
            format!("Threads wait at a barrier for {time}"),
            format!("Divide the work{work} more evenly among the threads, or meet less often."),
        ),
        // Python's locks are semaphores, and their calls have no frames.
        _ if is_python(&main.place) && main.place.call.is_empty() => (
            format!("Workers wait for one of Python's locks for {time}"),
            format!("Do the work{work} outside the lock, or give each data of its own.{gil}"),
        ),
        _ if is_python(&main.place) => (
            format!("Workers wait for work or for each other for {time}"),
            format!(
                "Divide the work{work} among them, or hand it over through a longer queue.{gil}"
            ),
        ),
        _ => (
            format!("Threads take turns, and wait for each other for {time}"),
            format!(
                "Let the work{work} go on in several threads at once: divide it among them, or \
                 hand it over through a longer queue."
            ),
        ),
    };
    Some(times.finding(stake, title, text, advice))
}

struct Turns;

impl Check for Turns {
    const ORDER: u32 = 48;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        let waits = [Activity::Condition, Activity::Barrier].map(|activity| {
            times.select(|entry| {
                entry.activity == activity && entry.seconds > 0.0 && !is_up_to_library(entry)
            })
        });
        let waits = waits.map(|waits| waits.filter(|entry| !times.is_pools_own(entry)));
        Ok(waits.iter().filter_map(|waits| finding(&times, waits)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planted::*;

    #[test]
    fn pythons_locks_are_named_and_a_blas_may_wait_for_work() {
        let with = |mut wait: perfrig_sdk::account::Entry| {
            wait.activity = Condition;
            run([wait, bytecode("step", 7, 50.0)].map(|entry| among(2.0, entry)))
        };
        let words = only(plugin, &with(native("", "take", 30, 50.0))).1;
        assert!(words.contains("Python's locks") && words.contains("in processes"), "{words}");
        assert_eq!(findings(plugin, &with(helper(OPENBLAS, 50.0))), []);
    }

    #[test]
    fn turns_are_told_from_waiting_for_a_starved_thread() {
        let two = |activity, waiting, queued| {
            let working = entry(Computing, "step", 7, 100.0 - waiting - queued);
            let all = [entry(activity, "take", 30, waiting), entry(WaitingForCpu, "", 0, queued)];
            run(all.into_iter().chain([working]).map(|entry| among(2.0, entry)))
        };
        for queued in [0.0, 30.0] {
            let (share, words) = only(plugin, &two(Condition, 50.0, queued));
            assert!(share == 50.0 && words.contains("take (solver.c:30)"), "{share} {words}");
        }
        assert_eq!(findings(plugin, &two(Barrier, 30.0, 30.0)), []);
        let mut uneven = two(Barrier, 45.0, 45.0);
        uneven.thread_work = vec![19.0, 1.0];
        assert_eq!(only(plugin, &uneven).0, 47.0);
        assert_eq!(findings(plugin, &two(Condition, 15.0, 0.0)), []);
    }
}
