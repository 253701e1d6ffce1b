//! Which blocked threads share the wall time with those that run.

use std::collections::HashSet;

use perfrig_sdk::account::Activity;

use super::programs::Programs;
use super::thread::Watched;
use crate::gather::Seen;
use crate::library::Primitive;

/// A worker has used at least this much of what the busiest thread has, for each second of its life.
const WORKERS_SHARE: f64 = 0.1;
/// With fewer turns and less CPU time, a thread has only started.
const FEWEST_TURNS: u64 = 4;
const LEAST_CPU: u64 = 5_000_000;

/// Each gets the wall time that those before it leave.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Priority {
    Worker,
    /// A first thread that waits for a condition, or sleeps while its children work, mostly waits
    /// for the others' results.
    Overseer,
    Helper,
    Idle,
    /// It waits for a child or a thread.
    Parent,
}

pub struct Team {
    busiest_rate: f64,
    /// The first threads that did next to nothing in this interval, while a descendant worked.
    idle_parents: HashSet<u32>,
}

fn busy(thread: &Watched) -> i64 {
    (thread.span.running + thread.span.queued).max(0)
}

/// The processes that have a descendant which was at work for most of the interval.
fn served<'a>(threads: impl Iterator<Item = &'a Watched>, programs: &Programs) -> HashSet<u32> {
    let mut served = HashSet::new();
    for thread in threads.filter(|thread| busy(thread) > thread.span.blocked) {
        let mut pid = thread.pid;
        while let Some(life) = programs.get(pid).filter(|life| served.insert(life.parent)) {
            pid = life.parent;
        }
    }
    served
}

fn rate(thread: &Watched) -> f64 {
    // An older thread's past tells best what it is for.
    thread.turns.running as f64
        / (thread.age_when_met + thread.counted_until - thread.born).max(1) as f64
}

impl Team {
    pub fn of<'a>(threads: impl Iterator<Item = &'a Watched> + Clone, programs: &Programs) -> Self {
        // A consumer may be far busier than the producer that keeps it waiting.
        let waits_for_others = |thread: &Watched| {
            let activity = thread.block.as_ref().map(|block| block.doing.activity);
            let sightings = thread.span.sightings.iter();
            let on_condition = sightings.filter(|it| it.doing.activity == Activity::Condition);
            let seen = on_condition.map(|it| it.weight).sum::<u64>() as i64;
            // Over the whole interval, since its end may keep step with the thread's work.
            matches!(activity, Some(Activity::Child | Activity::Join))
                || seen > 0 && thread.span.blocked > busy(thread)
        };
        let served = served(threads.clone(), programs);
        // On a busy machine each waking waits for a CPU, and that is no work.
        let is_idle =
            |it: &&Watched| (it.span.running as f64) < WORKERS_SHARE * it.span.blocked as f64;
        let idle = threads.clone().filter(is_idle).map(|it| it.tid);
        let idle_parents = idle.filter(|tid| served.contains(tid)).collect();
        let rates = threads.filter(|thread| !waits_for_others(thread)).map(rate);
        Self { busiest_rate: rates.fold(0.0, f64::max).min(1.0), idle_parents }
    }

    pub fn priority(&self, thread: &Watched, activity: Activity, seen: Option<Seen>) -> Priority {
        use Activity::*;
        let is_runtimes = seen.is_some_and(|seen| seen.is_runtimes_thread);
        let is_gil = seen.is_some_and(|seen| seen.primitive == Some(Primitive::Gil));
        let has_stirred = thread.is_main()
            || thread.turns.count >= FEWEST_TURNS
            || thread.turns.running >= LEAST_CPU;
        match activity {
            Child | Join => Priority::Parent,
            Condition if thread.leads_others => Priority::Overseer,
            Sleep if self.idle_parents.contains(&thread.tid) => Priority::Overseer,
            // A heartbeat needs the GIL too, but nobody waits for it.
            Lock if !is_gil => Priority::Worker,
            FileLock | Barrier | Paging => Priority::Worker,
            FileRead | FileWrite | FileSync | FileMetadata => Priority::Worker,
            Mpi | OpenMp | Gpu if !is_runtimes => Priority::Worker,
            Gpu | Sleep if is_runtimes => Priority::Idle,
            OpenMp if seen.is_some_and(|seen| seen.was_asked_for && !seen.is_servant) => {
                Priority::Worker
            }
            _ if !has_stirred || seen.is_some_and(|seen| seen.is_servant) => Priority::Idle,
            _ if rate(thread) >= WORKERS_SHARE * self.busiest_rate => Priority::Worker,
            _ => Priority::Helper,
        }
    }
}

#[test]
fn a_polling_parent_that_waits_for_cpus_is_no_worker() {
    let mut programs = Programs::default();
    let mut thread = |pid, parent, [running, queued, blocked]: [i64; 3]| {
        let mut thread = Watched::new([pid; 2], programs.start(pid, parent, 0).command, 0, false);
        (thread.span.running, thread.span.queued, thread.span.blocked) = (running, queued, blocked);
        thread
    };
    let threads = [thread(10, 1, [1, 19, 80]), thread(11, 10, [90, 10, 0])];
    let team = Team::of(threads.iter(), &programs);
    assert_eq!(team.priority(&threads[0], Activity::Sleep, None), Priority::Overseer);
}
