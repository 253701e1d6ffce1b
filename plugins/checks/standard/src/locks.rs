//! Threads that wait for a lock, spin on it, or spend their time in taking it.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Entry, Kind, Place};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::percent;

use crate::group::{Group, Stake, heaviest, is_work};
use crate::python::{is_gil_wait, is_python, is_up_to_library};
use crate::times::Times;
use crate::words::{doing, in_call_and_caller, name, place};

export_check!(Locks, "locks", "Waiting for locks");

/// A program that is serial for so much of its run is told so even without CPUs to spare.
const SERIAL: Limit = Limit::share("time with one thread at work and others waiting", 0.5);
/// A holder that loses its CPU makes others wait for any lock, but seldom for this much of the run.
const LEAST_SEEN: f64 = 0.2;
const HANDLING: Limit = Limit::share("time in taking and releasing", 0.25);

fn is_lock_call(call: &str) -> bool {
    ["pthread_mutex_", "pthread_rwlock_", "pthread_spin_", "lll_lock", "mtx_"]
        .iter()
        .any(|part| call.contains(part))
}

/// A waiter that got the lock at once would still need a CPU, unless it has one to spin on.
fn stake(times: &Times, waits: &Group, handling: &Group) -> Stake {
    let mut stake = times.blocked_causes(waits);
    let spins = waits.entries().any(|entry| entry.activity == Activity::SpinLock);
    let spare = waits.sum(|entry| entry.spare_cpu_seconds * times.own(entry));
    stake.add(times.own_seconds(waits).min(if spins { f64::MAX } else { spare }), waits);
    stake.add(handling.seconds(), handling);
    // Threads that wait for a CPU would waste as much of it as those that have one.
    let running = times.wall * (1.0 - times.account.share(Kind::NoCpu));
    let wasted = (handling.seconds() + if spins { waits.seconds() } else { 0.0 }) / running;
    if wasted > 0.4 && times.evidence.crowding.is_some() {
        let (queued, is_own) = (times.queued(), times.evidence.starvation.is_none());
        stake.add(if is_own { wasted * queued.seconds() } else { 0.0 }, &queued);
    }
    stake
}

/// The share of the run in which threads waited while the lock's holder did most of the work.
fn serial_share(times: &Times, waits: &Group) -> f64 {
    let work = times.select(|entry| entry.activity == Activity::Computing);
    let is_holders = |entry: &Entry| {
        waits.causes().any(|cause| {
            cause.place.function == entry.place.function && cause.activity == entry.activity
        })
    };
    let held = work.sum(|entry| if is_holders(entry) { entry.seconds } else { 0.0 });
    let is_all_held = waits.causes().next().is_none() || held >= 0.5 * work.seconds();
    let is_one_at_a_time = work.sum(|entry| entry.thread_seconds) < 1.3 * times.wall;
    let elapsed = waits.sum(|entry| entry.elapsed_seconds) / times.wall;
    let is_serial = is_all_held && is_one_at_a_time && times.account.workers >= 1.5;
    // A waiter that was woken and has no CPU yet has not got the lock either.
    let is_hidden = elapsed >= LEAST_SEEN && times.evidence.starvation.is_some();
    let queued = if is_hidden { times.starved } else { 0.0 };
    if is_serial { (elapsed + queued).min(1.0) } else { 0.0 }
}

fn less_often(at: &Place) -> String {
    format!(
        "Take the lock less often in {}: let each thread gather results of its own and join them \
         at the end, or use an atomic operation.",
        place(at)
    )
}

/// A lock has a cost even if no thread is seen to wait for it.
fn unseen(times: &Times) -> Option<Finding> {
    let is_running = |activity| matches!(activity, Activity::Computing | Activity::SystemCall);
    let handling = times.select(|it| is_running(it.activity) && is_lock_call(&it.place.call));
    // In Python, those are the interpreter's or a library's locks.
    let handling = handling.filter(|entry| !is_python(&entry.place));
    let (at, mut stake) = (&handling.main()?.place, Stake::default());
    stake.add(handling.seconds(), &handling);
    let title = format!("Taking and releasing a lock takes {}", times.of_run(stake.seconds));
    let text = format!("Most of that is {}.{}", in_call_and_caller(at), times.line_hint([at]));
    (HANDLING.is_reached_by(times.share(stake.seconds)) && handling.has_enough_samples())
        .then(|| times.finding(stake, title, text, less_often(at)))
}

/// What is at stake, and whether that matters on these CPUs. `None` if the lock is no fault.
pub fn weigh(times: &Times, waits: &Group, handling: &Group) -> Option<(Stake, bool)> {
    let main = waits.main()?;
    let (mut stake, serial) = (stake(times, waits, handling), serial_share(times, waits));
    let is_serial = SERIAL.is_reached_by(serial);
    // On a busy machine, waiters that have been woken queue for the CPUs that would be to spare.
    // The GIL's waiters wake every 5 ms on any machine.
    if is_serial && (times.evidence.had_cpus().is_err() || is_gil_wait(main)) {
        let width = times.account.workers.min(times.cpus());
        stake.seconds = stake.seconds.max(times.seconds_of(serial * (1.0 - 1.0 / width)));
        stake
            .entries
            .extend(times.queued().positions().filter(|_| times.evidence.crowding.is_some()));
    }
    let is_sure = waits.has_enough_samples() || handling.has_enough_samples();
    // Time on a CPU keeps its share however busy the machine is.
    let is_running = main.activity == Activity::SpinLock || handling.seconds() > waits.seconds();
    let matters = times.matters(stake.seconds)
        || is_running && times.share(stake.seconds) >= Finding::LEAST_SHARE;
    (is_sure && (matters || is_serial)).then_some((stake, matters))
}

pub fn lack_of_cpus(times: &Times, waits: &Group) -> String {
    let share = percent(times.share(times.own_seconds(waits)));
    format!(" It had no CPUs to spare; with more, up to {share} is at stake.")
}

fn finding(times: &Times, waits: &Group) -> Option<Finding> {
    let (main, handling) = (waits.main()?, times.running_in(waits, is_lock_call));
    let (stake, matters) = weigh(times, waits, &handling)?;
    let is_one = waits.entries().all(|entry| entry.object == main.object);
    let lock = match (main.activity, main.object.as_str()) {
        _ if !is_one => "locks".into(),
        (Activity::FileLock, "") => "a file lock".into(),
        (Activity::FileLock, file) => format!("a lock on {}", name(file)),
        (_, "") => "a lock".into(),
        (_, variable) => format!("the lock {}", name(variable)),
    };
    let verb = if main.activity == Activity::SpinLock { "spin on" } else { "wait for" };
    let (workers, at) = (times.account.workers, in_call_and_caller(&main.place));
    let (who, mut text) = match workers >= 1.5 {
        true => {
            let waiting = waits.sum(|entry| entry.thread_seconds) / times.wall;
            let text = format!("On average {waiting:.1} of {workers:.1} threads {verb} it, {at}.");
            (format!("Threads {verb}"), text)
        }
        false => ("The program waits for".into(), format!("It waits {at}.")),
    };
    let is_brief = handling.seconds() > waits.seconds();
    if is_brief {
        text = format!(
            "It is taken so often that they spend {} in taking and releasing it, {at}.",
            times.of_run(handling.seconds())
        );
    }
    let holder = waits.main_cause().filter(|holder| !is_brief && !is_lock_call(&holder.place.call));
    if let Some(holder) = holder {
        text += &format!(" Meanwhile the lock's holder is mostly {}.", doing(holder));
    }
    text += &times.line_hint([&main.place].into_iter().chain(holder.map(|holder| &holder.place)));
    let mut advice = match holder {
        Some(holder) if is_work(holder.activity) => format!(
            "Do the work in {} outside the lock, or give each thread data of its own.",
            place(&holder.place)
        ),
        Some(holder) => format!("Release the lock before the wait in {}.", place(&holder.place)),
        None if is_brief => less_often(&main.place),
        None if main.activity == Activity::FileLock => {
            "Hold the file's lock for less time, or give each process a file of its own.".into()
        }
        None => format!(
            "Hold the lock for less time or take it less often in {}, or give each thread data \
             of its own.",
            place(&main.place)
        ),
    };
    if !matters {
        advice += &lack_of_cpus(times, waits);
    }
    let title = match is_brief {
        true => {
            let time = times.of_run(waits.seconds() + handling.seconds());
            format!("Threads contend for {lock} for {time}")
        }
        false => format!("{who} {lock} for {}", times.of_run(waits.seconds())),
    };
    Some(times.finding(stake, title, text, advice))
}

struct Locks;

impl Check for Locks {
    const ORDER: u32 = 25;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        use Activity::{FileLock, Lock, SpinLock};
        let times = Times::new(evidence)?;
        let all = times.select(|entry| matches!(entry.activity, Lock | SpinLock | FileLock));
        let all = all.filter(|entry| !is_gil_wait(entry) && !is_up_to_library(entry));
        // `allocating` has those.
        let all = all.filter(|entry| entry.allocator_seconds <= 0.5 * entry.seconds);
        let mut locks = all.split_by(|entry| (entry.activity, &entry.object));
        locks.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
        let mut each: Vec<Finding> = Vec::new();
        for found in locks.iter().filter_map(|waits| finding(&times, waits)) {
            // Locks that one function takes share its time on a CPU.
            if each.iter().all(|earlier| earlier.explains.is_disjoint(&found.explains)) {
                each.push(found);
            }
        }
        // Several locks may matter only together.
        let kinds = all.split_by(|entry| entry.activity);
        let together = || finding(&times, heaviest(&kinds, |kind| kind.seconds())?);
        Ok(if each.is_empty() {
            Vec::from_iter(together().or_else(|| unseen(&times)))
        } else {
            each
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planted::*;

    fn serial(holder: &[Entry], spare: f64) -> Evidence {
        let holder: Vec<_> = holder.iter().map(|entry| among(4.0, entry.clone())).collect();
        let mut wait = among(4.0, entry(Lock, "update", 88, 75.0));
        (wait.object, wait.spare_cpu_seconds) = ("table_lock".into(), spare);
        run([behind(wait, &Vec::from_iter(&holder))].into_iter().chain(holder))
    }

    #[test]
    fn the_gain_is_limited_by_the_cpus() {
        let holder = [entry(Computing, "rehash", 93, 25.0)];
        let (share, words) = only(plugin, &serial(&holder, 50.0));
        assert_eq!(share, 50.0);
        for part in ["lock table_lock for 75%", "update (solver.c:88)", "rehash (solver.c:93)"] {
            assert!(words.contains(part), "{words}");
        }
        assert_eq!(only(plugin, &serial(&holder, 99.0)).0, 75.0);
        assert!(only(plugin, &serial(&holder, 0.0)).1.contains("no CPUs to spare"));
    }

    #[test]
    fn other_work_changes_neither_the_cause_nor_the_gain() {
        let holder = [entry(Computing, "rehash", 93, 8.0), entry(WaitingForCpu, "other", 1, 17.0)];
        let (share, words) = only(plugin, &serial(&holder, 50.0));
        assert!(share == 50.0 && words.contains("computing in rehash"), "{share} {words}");
    }

    #[test]
    fn woken_waiters_that_queue_for_a_cpu_do_not_hide_the_lock() {
        let work = among(4.0, entry(Computing, "rehash", 93, 20.0));
        let mut wait = behind(among(4.0, entry(Lock, "update", 88, 20.0)), &[&work]);
        wait.spare_cpu_seconds = 0.0;
        let mut evidence = run([wait, work, among(4.0, entry(WaitingForCpu, "", 0, 60.0))]);
        evidence.starvation = Some(Default::default());
        // All the work is under the lock, and four threads could share it.
        assert_eq!(only(plugin, &evidence).0, 75.0);
    }

    #[test]
    fn a_sleep_under_the_lock_is_part_of_it() {
        let evidence = serial(&[entry(Sleep, "fetch", 20, 25.0)], 100.0);
        assert_eq!(findings(plugin, &evidence)[0].explains.len(), 2);
        assert!(only(plugin, &evidence).1.contains("Release the lock before the wait in fetch"));
    }

    #[test]
    fn a_lock_that_is_held_very_briefly_costs_its_time_on_the_cpus() {
        let inside = |activity, call: &str, seconds| {
            let mut entry = among(2.0, entry(activity, "count", 16, seconds));
            entry.place.call = call.into();
            entry
        };
        let evidence = run([
            inside(Lock, "pthread_mutex_lock", 5.0),
            inside(Computing, "pthread_mutex_lock", 35.0),
            inside(SystemCall, "pthread_mutex_unlock", 40.0),
            inside(Computing, "", 20.0),
        ]);
        let (share, words) = only(plugin, &evidence);
        assert!(share == 80.0 && words.contains("less often in count"), "{share} {words}");
    }

    #[test]
    fn waiting_for_a_holder_without_a_cpu_is_no_fault() {
        let queued = entry(WaitingForCpu, "work", 5, 40.0);
        let wait = behind(entry(Lock, "update", 88, 25.0), &[&queued]);
        assert_eq!(findings(plugin, &run([wait, queued, entry(Computing, "work", 5, 35.0)])), []);
    }
}
