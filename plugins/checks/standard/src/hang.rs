//! A job that had stopped getting on when it was ended, or when the measurement was.

use std::collections::BTreeSet;

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Standing};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::quantity;

use crate::group::{is_same_line, is_work};
use crate::standings::{by_place, listed, odd_first};
use crate::times::Times;
use crate::words::{gain, in_call, is_own_code, place};

export_check!(Hang, "hang", "Hangs");

/// A standstill counts from a tenth of the run, within these bounds in seconds.
const PATIENCE: (f64, f64) = (0.8, 60.0);
const IN_TITLE: usize = 2;
const IN_TEXT: usize = 6;

fn is_own_holder(group: &Standing) -> bool {
    let is_here = |holder| is_same_line(holder, &group.place);
    group.is_deadlocked && group.threads == 1 && group.holder.as_ref().is_some_and(is_here)
}

/// One that is part of a deadlock by waiting for a thread to end.
fn joiner<'a>(groups: &[&'a Standing]) -> Option<&'a Standing> {
    groups.iter().copied().find(|group| group.is_deadlocked && group.activity == Activity::Join)
}

fn remedy(first: &Standing, joiner: Option<&Standing>) -> String {
    if let Some(joiner) = joiner {
        return format!("Release the lock before {} waits for the thread.", place(&joiner.place));
    }
    let at = place(&first.place);
    match first.activity {
        _ if is_own_holder(first) => {
            format!("The thread in {at} holds that lock already: release it first.")
        }
        _ if first.is_deadlocked => "Take these locks in the same order everywhere.".into(),
        Activity::Lock | Activity::SpinLock | Activity::FileLock => {
            format!("Find the path that does not release the lock which {at} waits for.")
        }
        Activity::Mpi => format!(
            "Check that the call in {at} has a partner: the same collectives in the same order \
             on all ranks, and for each send a receive with its rank and tag."
        ),
        Activity::Condition | Activity::Barrier | Activity::OpenMp => {
            format!("Find the thread that should wake {at}, and why it does not get there.")
        }
        Activity::Sleep | Activity::Signal => {
            format!("Find out what {at} waits for, and give that wait a limit.")
        }
        Activity::Ended => "Find out why it ended before the calls that the others wait in.".into(),
        _ => {
            format!("Find out why the other end does not answer {at}, and give that wait a limit.")
        }
    }
}

/// Ranks that compute, beside others that have all stood still for long.
fn lone_work(times: &Times, working: &[&Standing], standing: &[&Standing]) -> Option<Finding> {
    let busy: BTreeSet<u32> = working.iter().flat_map(|group| group.ranks.clone()).collect();
    let mut waiting: Vec<_> =
        standing.iter().copied().filter(|group| group.ranks.is_disjoint(&busy)).collect();
    let seconds = waiting.iter().map(|group| group.seconds).reduce(f64::min)?;
    let first = working.iter().find(|group| is_work(group.activity))?;
    if busy.len() > 1 {
        return None;
    }
    odd_first(&mut waiting);
    let (who, at) = (format!("rank {}", busy.first()?), place(&first.place));
    let title = format!("Only {who} computes, in {at}, while the other ranks wait");
    let text = format!(
        "For the last {}, {}. This is no hang, unless that work never ends.{}",
        quantity(seconds, "s"),
        listed(times, &waiting, IN_TEXT, true),
        times.line_hint([&first.place]),
    );
    let share = (seconds / times.wall).min(1.0) * (1.0 - 1.0 / times.ranks());
    let advice = format!("Divide the work in {at} among the ranks. {}", gain("This", share));
    Some(Finding::new(share, title, text).advice(advice).verdict())
}

fn standstill(times: &Times, mut groups: Vec<&Standing>, is_whole: bool) -> Option<Finding> {
    odd_first(&mut groups);
    let first = *groups.first()?;
    let seconds = groups.iter().map(|group| group.seconds).reduce(f64::min)?;
    let is_asleep = groups.iter().all(|group| group.activity == Activity::Sleep);
    let most = if first.is_deadlocked { IN_TITLE + 1 } else { IN_TITLE };
    // A job that runs on may only be in a long wait, and a sleep may have been about to end.
    let what = match first.is_deadlocked {
        true if is_own_holder(first) => "A thread waits for a lock that it holds itself".into(),
        true if joiner(&groups).is_some() => "A thread waits for one that needs its lock".into(),
        true => "Threads hold each other's locks".into(),
        false if times.evidence.has_run_on => {
            format!("No progress in the last {} that were measured", quantity(seconds, "s"))
        }
        false if is_asleep => "The job was only sleeping or polling when it was ended".into(),
        false => String::from("The job hangs"),
    };
    let title = format!("{what}: {}", listed(times, &groups, most, false));
    let mut text = format!(
        "For the last {} {} made no progress: {}.{}",
        quantity(seconds, "s"),
        if is_whole { "the job" } else { "these threads" },
        listed(times, &groups, IN_TEXT, true),
        times.line_hint(groups.iter().take(IN_TITLE).map(|group| &group.place)),
    );
    let is_own_parent = |it: &&Standing| it.activity == Activity::Child && is_own_code(&it.place);
    let parent = times.account.standings.iter().filter(|it| it.is_bystander).find(is_own_parent);
    if let Some(parent) = parent.filter(|_| !is_own_code(&first.place)) {
        text += &format!(" Your code waits for its child {}.", in_call(&parent.place));
    }
    let share = (seconds / times.wall).min(1.0);
    let advice = format!(
        "{} The standstill took {}.",
        remedy(first, joiner(&groups)),
        times.of_run(seconds)
    );
    Some(Finding::new(share, title, text).advice(advice).verdict())
}

const STANDSTILL: Limit = Limit::new("standstill at the end", PATIENCE.0, "s");

struct Hang;

impl Check for Hang {
    const ORDER: u32 = 5;
    const LIMITS: &[Limit] = &[STANDSTILL];
    const JUDGES_ANY_RUN: bool = true;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        if !evidence.is_cut_short {
            return evidence.exit.map(|_| vec![]).ok_or("how the job ended is not known".into());
        }
        let times = Times::new(evidence)?;
        // Where perfrig was killed, a standstill that it had saved lasted until then.
        let unsaved =
            times.select(|it| it.activity == Activity::Unknown && it.place.program.is_empty());
        let mut all = times.account.standings.clone();
        for group in all.iter_mut().filter(|it| evidence.is_partial && it.seconds >= PATIENCE.0) {
            group.seconds += unsaved.seconds();
        }
        let has_principals = all.iter().any(|group| !group.is_bystander);
        let groups =
            all.iter().filter(|it| it.is_deadlocked || !(it.is_bystander && has_principals));
        let patience = (0.1 * times.wall).clamp(PATIENCE.0, PATIENCE.1);
        let of_all = groups.clone().map(|group| group.seconds).reduce(f64::min);
        of_all.inspect(|seconds| STANDSTILL.at(patience).note(*seconds));
        let (standing, working): (Vec<_>, Vec<_>) =
            groups.partition(|group| group.seconds >= patience || group.is_deadlocked);
        let (standing, working) = (by_place(standing.into_iter()), by_place(working.into_iter()));
        let (standing, working) = (Vec::from_iter(&standing), Vec::from_iter(&working));
        let finding = match standing.iter().any(|group| group.is_deadlocked) {
            _ if all.is_empty() => return Err("where the threads stood is not known".into()),
            _ if working.is_empty() => standstill(&times, standing, true),
            true => {
                let stuck = standing.into_iter().filter(|group| group.holder.is_some());
                standstill(&times, stuck.collect(), false)
            }
            false => lone_work(&times, &working, &standing),
        };
        Ok(Vec::from_iter(finding.map(|finding| finding.command(&evidence.commands.profile))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planted::*;

    fn stand(ranks: &[u32], activity: Activity, function: &str, seconds: f64) -> Standing {
        let mut group = Standing::default();
        (group.ranks, group.threads) = (ranks.iter().copied().collect(), ranks.len() as u64);
        (group.activity, group.seconds) = (activity, seconds);
        group.place = entry(activity, function, 40, 0.0).place;
        group.place.call = if activity == Mpi { "MPI_Barrier".into() } else { String::new() };
        group
    }

    fn ended(ranks: u32, standings: &[Standing]) -> Evidence {
        let mut evidence = run([entry(Computing, "step", 7, 100.0)]);
        (evidence.ranks, evidence.is_cut_short) = (Some(ranks), true);
        evidence.account.as_mut().unwrap().standings = standings.into();
        evidence
    }

    #[test]
    fn the_odd_rank_comes_first() {
        let others = stand(&Vec::from_iter((0..64).filter(|rank| *rank != 2)), Mpi, "main", 50.0);
        let mut evidence = ended(64, &[others.clone(), stand(&[2], PipeRead, "restart", 50.0)]);
        assert_eq!(
            findings(plugin, &evidence)[0].title,
            "The job hangs: rank 2 is in restart (solver.c:40), reading a pipe; the other 63 wait \
             in MPI_Barrier, called from main (solver.c:40)"
        );
        evidence.is_cut_short = false;
        assert_eq!(findings(plugin, &evidence), []);

        let found = findings(plugin, &ended(64, &[others, stand(&[2], Computing, "mesh", 0.0)]));
        assert!(found[0].title.starts_with("Only rank 2 computes, in mesh"));
    }

    #[test]
    fn work_and_short_waits_are_no_hang() {
        let waiting = stand(&[0], Lock, "update", 50.0);
        let working = ended(1, &[waiting, stand(&[0], Computing, "step", 0.0)]);
        assert_eq!(findings(plugin, &working), []);
        assert_eq!(findings(plugin, &ended(1, &[stand(&[0], FileSync, "save", 3.0)])), []);
    }

    #[test]
    fn a_sleep_or_a_window_is_not_called_a_hang() {
        let title = |evidence: &Evidence| findings(plugin, evidence).remove(0).title;
        assert!(title(&ended(1, &[stand(&[0], Sleep, "nap", 50.0)])).contains("only sleeping"));
        let mut window = ended(1, &[stand(&[0], PipeRead, "load", 50.0)]);
        window.has_run_on = true;
        assert!(title(&window).starts_with("No progress in the last 50"));
    }

    #[test]
    fn joining_a_thread_that_needs_ones_lock_has_its_own_remedy() {
        let mut pair = [stand(&[0], Lock, "add", 2.0), stand(&[0], Join, "main", 2.0)];
        pair.iter_mut().for_each(|group| group.is_deadlocked = true);
        pair[0].holder = Some(pair[1].place.clone());
        let (_, words) = only(plugin, &ended(1, &pair));
        assert!(words.contains("Release the lock before main"), "{words}");
    }

    #[test]
    fn a_deadlock_is_named_while_others_work() {
        let mut pair = [("debit", "b"), ("credit", "a")].map(|(function, lock)| {
            let mut group = stand(&[0], Lock, function, 2.0);
            (group.object, group.is_deadlocked) = (lock.into(), true);
            group
        });
        (pair[0].holder, pair[1].holder) =
            (Some(pair[1].place.clone()), Some(pair[0].place.clone()));
        let all = [&pair[..], &[stand(&[0], Computing, "step", 0.0)]].concat();
        let (_, words) = only(plugin, &ended(1, &all));
        let part = "debit (solver.c:40), waiting for a lock (b) whose holder is in credit";
        assert!(words.contains(part) && words.contains("same order"), "{words}");
    }
}
