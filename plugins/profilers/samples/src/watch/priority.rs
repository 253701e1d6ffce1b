//! Which blocked threads share the wall time with those that run.

use std::collections::HashSet;

use perfrig_machine::process::MPI_DAEMONS;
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

#[derive(Default)]
pub struct Team {
    busiest_rate: f64,
    /// The first threads that did next to nothing in this interval, while a descendant worked.
    idle_parents: HashSet<u32>,
    /// The same in the interval before, and those whose working descendant is new. In the intervals in
    /// which a wait begins and ends, a parent has work of its own.
    parents_at_edge: HashSet<u32>,
    /// The threads of MPI's daemons, which wait inside MPI for as long as the program runs.
    daemons: HashSet<u32>,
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
    /// The team of the next interval, which has begun at `since`.
    pub fn next<'a>(
        self,
        threads: impl Iterator<Item = &'a Watched> + Clone,
        programs: &Programs,
        since: u64,
    ) -> Self {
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
        let mut parents_at_edge = served(threads.clone().filter(|it| it.born >= since), programs);
        parents_at_edge.extend(self.idle_parents);
        let served = served(threads.clone(), programs);
        // On a busy machine each waking waits for a CPU, and that is no work.
        let is_idle =
            |it: &&Watched| (it.span.running as f64) < WORKERS_SHARE * it.span.blocked as f64;
        let idle = threads.clone().filter(is_idle).map(|it| it.tid);
        let idle_parents = idle.filter(|tid| served.contains(tid)).collect();
        let is_daemon =
            |it: &&Watched| MPI_DAEMONS.contains(&programs.commands[it.command].as_str());
        let daemons = threads.clone().filter(is_daemon).map(|it| it.tid).collect();
        let rates = threads.filter(|thread| !waits_for_others(thread)).map(rate);
        Self {
            busiest_rate: rates.fold(0.0, f64::max).min(1.0),
            idle_parents,
            parents_at_edge,
            daemons,
        }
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
            _ if self.daemons.contains(&thread.tid) => Priority::Idle,
            Condition if thread.leads_others => Priority::Overseer,
            Sleep if self.idle_parents.contains(&thread.tid) => Priority::Overseer,
            Sleep if self.parents_at_edge.contains(&thread.tid) => Priority::Overseer,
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
fn a_parent_that_polls_is_no_worker_on_a_busy_machine_nor_as_its_wait_begins_and_ends() {
    let mut programs = Programs::default();
    let command = programs.start(10, 1, 0).command;
    programs.start(11, 10, 0);
    let thread = |pid, born, [running, queued, blocked]: [i64; 3]| {
        let mut thread = Watched::new([pid; 2], command, born, false);
        (thread.span.running, thread.span.queued, thread.span.blocked) = (running, queued, blocked);
        thread
    };
    let mut team = Team::default();
    for (since, parent, child, expected) in [
        (100, [40, 0, 60], [60, 0, 0], Priority::Overseer),
        (200, [1, 19, 80], [90, 10, 0], Priority::Overseer),
        (300, [30, 0, 70], [40, 0, 60], Priority::Overseer),
        (400, [50, 0, 50], [100, 0, 0], Priority::Worker),
    ] {
        let threads = [thread(10, 0, parent), thread(11, 140, child)];
        team = team.next(threads.iter(), &programs, since);
        assert_eq!(team.priority(&threads[0], Activity::Sleep, None), expected, "{since}");
    }
}
