//! Sleeping, and polling: sleeping or yielding between looks at something.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Entry};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};

use crate::group::{Group, heaviest, is_same_line, is_work};
use crate::python::{is_python, is_up_to_library};
use crate::times::Times;
use crate::words::{in_call, in_call_and_caller, is_own_code, place};

export_check!(Sleep, "sleep", "Sleeping or polling");

const FEWEST_POLLS: f64 = 8.0;

fn yields(entry: &Entry) -> bool {
    is_work(entry.activity)
        && entry.activity != Activity::WaitingForCpu
        && entry.place.call.ends_with("sched_yield")
}

fn finding(times: &Times, sleeps: &Group) -> Option<Finding> {
    let (main, sleeps) = (sleeps.main()?, &times.whole_calls(sleeps));
    let mut stake = times.with_team(sleeps);
    // On a busy machine, some short runs of a tool that only sleeps are not seen in time.
    let unseen = times.select(|entry| match entry.activity {
        Activity::Unknown => entry.place.program == main.place.program,
        Activity::Child => entry.object == main.place.program,
        _ => false,
    });
    stake.entries.extend(unseen.positions().filter(|_| main.place.is_installed));
    if !times.matters(stake.seconds) || !sleeps.has_enough_samples() {
        return None;
    }
    let parents = times.select(|entry| {
        entry.activity == Activity::Child
            && entry.causes.first().is_some_and(|cause| is_same_line(&cause.place, &main.place))
    });
    // The nearest one starts it most often.
    let nearness = |it: &&Entry| if is_own_code(&it.place) { f64::MAX } else { it.count };
    let parent = heaviest(parents.entries(), nearness).map(|parent| &parent.place);
    let (time, at) = (times.of_run(sleeps.seconds()), place(&main.place));
    let is_frequent = main.count >= FEWEST_POLLS;
    let (verb, title) = match main.activity {
        _ if yields(main) => ("gives up its CPU again and again", "polls"),
        Activity::Signal => ("waits for a signal", "waits for a signal"),
        _ if is_frequent => ("sleeps", "sleeps or polls"),
        _ => ("sleeps", "sleeps"),
    };
    let rank = times.idlest_rank().filter(|_| !yields(main));
    let mut text = match rank {
        Some((rank, _)) => format!("Above all {rank} {verb} "),
        None => format!("It {verb} "),
    };
    text += &format!("{}.", in_call_and_caller(&main.place));
    if let Some(sentence) = times.ranks_waiting_for(sleeps) {
        text += &sentence;
    } else if stake.seconds > 1.05 * sleeps.seconds() {
        text += " Other threads or ranks wait meanwhile.";
    }
    if let Some(parent) = parent {
        text += &format!(" Its parent waits for it {}.", in_call(parent));
    }
    text += &times.line_hint([&main.place]);
    let block = match is_python(parent.unwrap_or(&main.place)) {
        true => {
            "block until what it waits for has happened, with Event.wait, Queue.get, join, \
             Popen.wait or concurrent.futures.wait"
        }
        false => {
            "block until what it waits for has happened, with a condition variable, a blocking \
             read, poll or wait"
        }
    };
    let advice = match parent.filter(|_| main.place.is_installed) {
        _ if yields(main) => format!("Instead of the loop in {at}, {block}."),
        _ if main.activity == Activity::Signal => {
            format!("Have the signal sent sooner, or do other work before the wait in {at}.")
        }
        Some(parent) => format!(
            "Remove or shorten the pause that {} starts. If it polls, {block}.",
            place(parent)
        ),
        None => format!("Remove or shorten the sleep in {at}. If it polls, {block}."),
    };
    Some(times.finding(stake, format!("The program {title} for {time}"), text, advice))
}

struct Sleep;

impl Check for Sleep {
    const ORDER: u32 = 46;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        let all = times.select(|entry| {
            let is_own_yield =
                yields(entry) && !matches!(entry.activity, Activity::Mpi | Activity::OpenMp);
            matches!(entry.activity, Activity::Sleep | Activity::Signal) || is_own_yield
        });
        let all = all.filter(|entry| !is_up_to_library(entry));
        let lines = all.split_by(|Entry { place, .. }| {
            (&place.program, Some((&place.function, place.line)).filter(|_| !place.is_installed))
        });
        let each: Vec<_> = lines.iter().filter_map(|sleeps| finding(&times, sleeps)).collect();
        Ok(if each.is_empty() { Vec::from_iter(finding(&times, &all)) } else { each })
    }
}

#[cfg(test)]
mod tests {
    use super::{Activity, plugin};
    use crate::planted::*;

    #[test]
    fn a_tenth_of_the_programs_own_time_matters() {
        let with = |sleeping, queued| {
            let working = entry(Computing, "step", 7, 100.0 - sleeping - queued);
            run([entry(Sleep, "nap", 3, sleeping), entry(WaitingForCpu, "", 0, queued), working])
        };
        assert_eq!(only(plugin, &with(30.0, 0.0)).0, 30.0);
        assert_eq!(only(plugin, &with(9.0, 70.0)).0, 30.0);
        assert_eq!(findings(plugin, &with(6.0, 0.0)), []);
        let heartbeat = idle(entry(Sleep, "beat", 3, 100.0));
        assert_eq!(findings(plugin, &run([heartbeat, entry(Computing, "step", 7, 100.0)])), []);
    }

    #[test]
    fn the_team_that_waits_for_a_sleeper_is_part_of_it() {
        let all = [(Sleep, 12.5), (Activity::OpenMp, 37.5), (Computing, 50.0)];
        let evidence = run(all.map(|(what, seconds)| among(4.0, entry(what, "step", 7, seconds))));
        assert_eq!(only(plugin, &evidence).0, 50.0);
    }

    #[test]
    fn without_a_line_it_says_how_to_get_one() {
        let mut nap = entry(Sleep, "nap", 3, 100.0);
        nap.place.line = None;
        assert!(
            only(plugin, &run([nap])).1.contains("in nap. To get the line, build solver with -g")
        );
    }
}
