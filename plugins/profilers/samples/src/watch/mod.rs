//! Looks at the program's threads from outside, and keeps the account of the wall time.

mod call;
mod causes;
mod file_counts;
mod files;
pub mod heap;
mod ledger;
mod pipes;
mod priority;
mod programs;
mod search;
mod sighting;
mod slices;
mod standings;
mod thread;
mod threads;
mod waiting;

use perfrig_sdk::Program;

use self::causes::{Linker, Links};
pub use self::file_counts::FileCounts;
pub use self::files::HAS_SCHEDSTAT;
use self::ledger::Interval;
pub use self::ledger::{Ledger, Sum};
use self::pipes::Pipes;
use self::priority::Team;
pub use self::search::Search;
pub use self::standings::Stand;
use self::standings::Standings;
pub use self::thread::Doing;
use self::thread::Sighting;
pub use self::threads::Threads;
use crate::gather::Stacks;

/// The wall time is divided after so long, or so many looks if those take longer.
const SHORTEST_INTERVAL: u64 = 100_000_000;
const FEWEST_LOOKS: u64 = 3;
/// A standstill may be a hang from a tenth of the run, within these bounds.
const HANG_SECONDS: std::ops::RangeInclusive<f64> = 0.8..=60.0;

pub struct Watch {
    pub threads: Threads,
    pub ledger: Ledger,
    pub standings: Standings,
    pub looks: u64,
    /// The time of the latest look.
    pub looked: u64,
    pipes: Pipes,
    team: Team,
    /// When the last interval was closed, and the number of looks by then.
    closed: Option<(u64, u64)>,
}

impl Watch {
    pub fn new(program: &Program, cpus: usize, stacks: &mut Stacks, now: u64) -> Self {
        let mut ledger = Ledger::default();
        ledger.cpus = cpus.max(1) as f64;
        let threads = Threads::new(program, stacks, now);
        let (standings, pipes, team) = Default::default();
        Self { threads, ledger, standings, looks: 0, looked: now, pipes, team, closed: None }
    }

    /// For how many seconds no thread has got on, if that is long enough to be a hang.
    pub fn standstill(&self) -> Option<f64> {
        let least = (0.1 * self.ledger.seconds).clamp(*HANG_SECONDS.start(), *HANG_SECONDS.end());
        let workers = self.standings.threads.iter().filter(|stand| !stand.is_bystander);
        workers.map(|stand| stand.seconds).reduce(f64::min).filter(|seconds| *seconds >= least)
    }

    /// `is_last` ends the measurement. True if no thread has begun to wait, or has ended.
    pub fn look(&mut self, stacks: &mut Stacks, now: u64, is_last: bool) -> bool {
        self.threads.search(stacks, now, is_last);
        let Some(start) = self.threads.started else {
            self.looked = now;
            return false;
        };
        let weight = now.saturating_sub(std::mem::replace(&mut self.looked, now).max(start));
        self.looks += 1;
        self.threads.look(stacks, now);
        if !is_last {
            sighting::look_again(self.threads.living.values_mut(), stacks, weight, now);
        }
        let Threads { living, ended, programs, parallel, .. } = &mut self.threads;
        let links =
            Linker { programs, pipes: &mut self.pipes, stacks, look: self.looks, now }.link(living);
        let blocked: Vec<u32> =
            living.values().filter(|it| it.block.is_some()).map(|it| it.tid).collect();
        let mut is_quiet = ended.is_empty();
        for tid in blocked {
            let cause = links.last(tid).and_then(|last| living.get(&last)).map(|last| last.doing());
            let Some(thread) = living.get_mut(&tid) else { continue };
            let Some(block) = &mut thread.block else { continue };
            let is_new = std::mem::take(&mut block.is_new);
            is_quiet &= !is_new;
            let weight = block.weight.take().unwrap_or(weight);
            if let Some((seen, parallel)) = block.seen.zip(parallel.as_mut()) {
                parallel.add_sample(
                    [thread.pid, tid],
                    now,
                    (block.doing.activity, seen.node),
                    weight,
                );
            }
            thread.span.sightings.push(Sighting {
                doing: block.doing,
                seen: block.seen,
                cause,
                weight,
                is_new,
            });
        }
        let (since, looks) = self.closed.unwrap_or((start, 0));
        if is_last || now >= since + SHORTEST_INTERVAL && self.looks >= looks + FEWEST_LOOKS {
            let length = now.saturating_sub(since).max(1);
            self.close(stacks, &links, [length, length / (self.looks - looks)], is_last);
            self.closed = Some((now, self.looks));
        }
        is_quiet
    }

    fn close(
        &mut self,
        stacks: &mut Stacks,
        links: &Links,
        [length, gap]: [u64; 2],
        is_last: bool,
    ) {
        let Threads { living, ended, programs, .. } = &mut self.threads;
        for thread in living.values_mut() {
            thread.read_system_time();
            thread.leads_others =
                thread.is_main() && programs.get(thread.pid).is_some_and(|life| life.threads > 1);
        }
        let seen = living.values().chain(ended.iter().filter(|it| it.was_looked_at));
        self.team =
            std::mem::take(&mut self.team).next(seen, programs, self.looked.saturating_sub(length));
        let team = &self.team;
        self.standings.update(living, team, links, length, self.looked);
        let mut interval = Interval::new(&mut self.ledger, stacks, team, gap);
        // The time of those that were not seen may go to those that were.
        ended.sort_by_key(|thread| !thread.span.sightings.is_empty());
        ended.drain(..).for_each(|mut thread| interval.take(&mut thread, true));
        living.values_mut().for_each(|thread| interval.take(thread, is_last));
        interval.close(1e-9 * length as f64, is_last);
    }
}
