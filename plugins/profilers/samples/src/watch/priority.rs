//! Which blocked threads share the wall time with those that run.

use perfrig_sdk::account::Activity;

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
    /// A first thread that waits for a condition mostly waits for the others' results.
    Overseer,
    Helper,
    Idle,
    /// It waits for a child or a thread.
    Parent,
}

pub struct Team {
    busiest_rate: f64,
}

fn rate(thread: &Watched) -> f64 {
    // An older thread's past tells best what it is for.
    thread.turns.running as f64
        / (thread.age_when_met + thread.counted_until - thread.born).max(1) as f64
}

impl Team {
    pub fn of<'a>(threads: impl Iterator<Item = &'a Watched>) -> Self {
        // A consumer may be far busier than the producer that keeps it waiting.
        let waits_for_others = |thread: &Watched| {
            let activity = thread.block.as_ref().map(|block| block.doing.activity);
            let sightings = thread.span.sightings.iter();
            let on_condition = sightings.filter(|it| it.doing.activity == Activity::Condition);
            let seen = on_condition.map(|it| it.weight).sum::<u64>() as i64;
            let busy = (thread.span.running + thread.span.queued).max(0);
            // Over the whole interval, since its end may keep step with the thread's work.
            matches!(activity, Some(Activity::Child | Activity::Join))
                || seen > 0 && thread.span.blocked > busy
        };
        let rates = threads.filter(|thread| !waits_for_others(thread)).map(rate);
        Self { busiest_rate: rates.fold(0.0, f64::max).min(1.0) }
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
            // A heartbeat needs the GIL too, but nobody waits for it.
            Lock if !is_gil => Priority::Worker,
            FileLock | Barrier | Paging => Priority::Worker,
            FileRead | FileWrite | FileSync | FileMetadata => Priority::Worker,
            Mpi | OpenMp | Gpu if !is_runtimes => Priority::Worker,
            OpenMp if seen.is_some_and(|seen| seen.was_asked_for && !seen.is_servant) => {
                Priority::Worker
            }
            _ if !has_stirred || seen.is_some_and(|seen| seen.is_servant) => Priority::Idle,
            _ if rate(thread) >= WORKERS_SHARE * self.busiest_rate => Priority::Worker,
            _ => Priority::Helper,
        }
    }
}
