//! Where the threads stood before the program was ended.

use std::collections::BTreeMap;

use perfrig_sdk::account::Activity;

use super::causes::Links;
use super::priority::{Priority, Team};
use super::thread::{Doing, Watched};
use super::waiting::Awaited;
use crate::gather::mpi_rank;

/// A thread that polls uses less of a CPU.
const LEAST_WORKING_SHARE: f64 = 0.05;
/// A circle of waits that is younger may only seem one, as its threads are not read at one time.
const LEAST_DEADLOCK: u64 = 100_000_000;
/// A signal's handlers and the end of the first processes hide a standstill. It is kept for so long,
/// unless the program works on for more than a little.
const HANDLER_NANOSECONDS: u64 = 1_000_000_000;
const TEARDOWN_NANOSECONDS: u64 = 2_500_000_000;
const STILL_SECONDS: f64 = 0.5;
const MOST_WORK: i64 = 300_000_000;

pub struct Stand {
    pub doing: Doing,
    /// Its rank, if a launcher inside the command has started it.
    pub rank: Option<u32>,
    pub seconds: f64,
    pub is_bystander: bool,
    /// For a lock. The inner one is `None` if its holder has ended.
    pub holder: Option<Option<Doing>>,
    pub is_deadlocked: bool,
}

#[derive(Default)]
pub struct Standings {
    pub threads: Vec<Stand>,
    taken: u64,
    work_since: i64,
    /// By process.
    ranks: BTreeMap<u32, Option<u32>>,
}

fn still(threads: &[Stand]) -> usize {
    threads.iter().filter(|stand| !stand.is_bystander && stand.seconds >= STILL_SECONDS).count()
}

impl Standings {
    /// Call it before the ledger takes the spans, which are `length` long.
    pub fn update(
        &mut self,
        threads: &mut BTreeMap<u32, Watched>,
        team: &Team,
        links: &Links,
        length: u64,
        now: u64,
    ) {
        for thread in threads.values_mut() {
            let span = &thread.span;
            let spins = !span.has_worked && thread.sampled.is_some_and(|(_, spins)| spins);
            let never_blocked = thread.block.is_none() && span.blocked < length as i64 / 2;
            if !spins
                && (never_blocked || span.running as f64 > LEAST_WORKING_SHARE * length as f64)
            {
                thread.still_since = now;
                self.work_since += span.running;
            }
            thread.span.has_worked = false;
        }
        self.ranks.retain(|pid, _| threads.contains_key(pid));
        let stand = |thread: &Watched| {
            let block = thread.block.as_ref();
            let priority =
                block.map(|block| team.priority(thread, block.doing.activity, block.seen));
            let is_helper = priority >= Some(Priority::Idle)
                || priority == Some(Priority::Helper) && !thread.is_main()
                || block.and_then(|block| block.seen).is_some_and(|seen| seen.is_runtimes_thread);
            let waits_for_lock = |thread: &Watched| {
                thread.block.as_ref().is_some_and(|block| {
                    matches!(block.awaited, Awaited::Holder(_) | Awaited::Gil(_))
                })
            };
            let has_stood =
                |tid| threads.get(&tid).is_some_and(|it| now >= it.still_since + LEAST_DEADLOCK);
            let is_in_circle = links
                .chain(thread.tid)
                .take_while(|tid| has_stood(*tid))
                .any(|tid| tid == thread.tid);
            let holder = links.0.get(&thread.tid).filter(|_| waits_for_lock(thread));
            let is_still = now > thread.still_since;
            // A thread that polls may be between two sleeps.
            let between = thread
                .last_wait
                .filter(|_| is_still && block.is_none() && !thread.sampled.is_some_and(|it| it.1));
            Stand {
                doing: between.unwrap_or(thread.doing()),
                rank: *self
                    .ranks
                    .entry(thread.pid)
                    .or_insert_with(|| mpi_rank(thread.pid).map(|it| it.0)),
                seconds: 1e-9 * now.saturating_sub(thread.still_since) as f64,
                is_bystander: is_helper && !is_in_circle,
                holder: holder.map(|holder| threads.get(holder).map(Watched::doing)),
                is_deadlocked: is_in_circle && thread.doing().activity != Activity::Poll,
            }
        };
        let new: Vec<Stand> = threads.values().map(stand).collect();
        let grace =
            if new.len() < self.threads.len() { TEARDOWN_NANOSECONDS } else { HANDLER_NANOSECONDS };
        let is_ending = still(&new) < still(&self.threads)
            && now < self.taken + grace
            && self.work_since < MOST_WORK;
        if !is_ending && !new.is_empty() {
            (self.threads, self.taken, self.work_since) = (new, now, 0);
        }
    }
}
