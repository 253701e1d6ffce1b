//! Which CPUs to sample on, how often, and into how much memory.
//!
//! An event that children inherit needs a buffer for each CPU, and that memory is locked.

use std::collections::BTreeSet;

use perfrig_machine::limits::spare_memory;
use perfrig_machine::topology::online;
use perfrig_machine::{cpus, read_line};
use rustix::process::{Resource, getrlimit};

/// Up to here, a lone program is followed on all CPUs, in case it changes its affinity.
const FEW_CPUS: usize = 32;
const ALL_BUFFERS: usize = 16 << 20;
/// For one CPU. The largest lasts 100 ms at the default rate, and takes 0.1 ms to set up.
const BUFFER: std::ops::RangeInclusive<usize> = 128 << 10..=512 << 10;
const SMALLEST_BUFFER: usize = 32 << 10;
pub const LARGEST_STACK: usize = 16 << 10;
const SLOWDOWN: u64 = 3;
const STANDING_BY: u64 = 5;

pub struct Limits {
    pub online: BTreeSet<u32>,
    pub allowed: BTreeSet<u32>,
    /// What each user may lock for perf_event, for each CPU of the node.
    pub shared_bytes: usize,
    /// What each process may lock beyond that.
    pub own_bytes: usize,
    pub open_files: usize,
    pub page: usize,
}

#[derive(Debug, PartialEq)]
pub struct Layout {
    pub cpus: BTreeSet<u32>,
    pub has_all_cpus: bool,
    /// How many the program may use.
    pub allowed_cpus: usize,
    /// Nanoseconds of CPU time between samples: at first, and later.
    pub period: u64,
    pub slow_period: u64,
    /// The same, if there is a second set of events for it.
    pub later_period: Option<u64>,
    /// For each CPU; a power of two.
    pub buffer_bytes: usize,
    pub page: usize,
    /// If not, sampling begins at the program's `exec`.
    pub is_running: bool,
}

impl Layout {
    /// `running` has the threads of a program that runs already.
    pub fn here(rate: u32, ranks: u32, running: &[u32]) -> Self {
        let threads = if running.is_empty() { &[0] } else { running };
        let allowed: BTreeSet<u32> =
            threads.iter().flat_map(|thread| cpus::allowed(*thread).unwrap_or_default()).collect();
        let limit = |resource| getrlimit(resource).current.map_or(usize::MAX, |most| most as usize);
        let shared_kib = read_line("/proc/sys/kernel/perf_event_mlock_kb");
        let limits = Limits {
            online: online("/".as_ref()).unwrap_or_else(|_| allowed.clone()),
            allowed,
            shared_bytes: 1024 * shared_kib.and_then(|text| text.parse().ok()).unwrap_or(516),
            own_bytes: limit(Resource::Memlock),
            open_files: limit(Resource::Nofile),
            page: rustix::param::page_size(),
        };
        let mut layout = Self::within(limits, rate, ranks);
        layout.is_running = !running.is_empty();
        // Each of its threads needs an event for each CPU.
        layout.later_period.take_if(|_| running.len() > 1);
        // The buffers also count against ulimit -v.
        let affordable = spare_memory().map_or(usize::MAX, |spare| (spare / 4) as usize);
        let smallest = SMALLEST_BUFFER.max(layout.page);
        while layout.buffer_bytes > smallest && layout.buffer_bytes * layout.cpus.len() > affordable
        {
            layout.buffer_bytes /= 2;
        }
        layout
    }

    fn within(limits: Limits, rate: u32, ranks: u32) -> Self {
        let Limits { online, allowed, page, .. } = limits;
        let (node, allowed_cpus) = (online.len().max(1), allowed.len());
        let cpus = if ranks == 1 && node <= FEW_CPUS { online } else { allowed };
        let count = cpus.len().max(1);
        // The first ranks must not take what the later ones need.
        let share = limits.shared_bytes * node / (ranks as usize).clamp(1, node);
        let lockable = (share.saturating_add(limits.own_bytes) / count).saturating_sub(page);
        let wanted = (ALL_BUFFERS / count).clamp(*BUFFER.start(), *BUFFER.end());
        let buffer_bytes = 1 << wanted.min(lockable).max(SMALLEST_BUFFER).max(page).ilog2();

        let fast = 1_000_000_000 / u64::from(rate.max(1));
        // One thread unwinds them all, and takes its time from one of the program's.
        let slow = fast * SLOWDOWN * count.max(FEW_CPUS) as u64 / FEW_CPUS as u64;
        let has_files_for_both = 2 * count <= limits.open_files / 2;
        let (period, later_period) =
            if has_files_for_both { (fast, Some(slow)) } else { (slow, None) };
        let has_all_cpus = cpus.len() >= node;
        Self {
            has_all_cpus,
            allowed_cpus,
            cpus,
            period,
            slow_period: slow,
            later_period,
            buffer_bytes,
            page,
            is_running: false,
        }
    }

    /// Begins with so few samples that they cost nothing, for a program that may never need them.
    /// False if there is no later period to change to.
    pub fn stand_by(&mut self) -> bool {
        self.later_period.inspect(|later| self.period = STANDING_BY * later).is_some()
    }

    /// How much of the stack a sample holds.
    pub fn stack_bytes(&self) -> usize {
        (self.buffer_bytes / 8).min(LARGEST_STACK)
    }

    /// False if the buffers cannot be any smaller.
    pub fn shrink(&mut self) -> bool {
        self.buffer_bytes /= 2;
        self.buffer_bytes >= SMALLEST_BUFFER.max(self.page)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(cpus: u32, allowed: std::ops::Range<u32>, own_bytes: usize) -> Limits {
        let (online, allowed) = ((0..cpus).collect(), allowed.collect());
        Limits { online, allowed, shared_bytes: 516 << 10, own_bytes, open_files: 1024, page: 4096 }
    }

    #[test]
    fn a_full_node_of_ranks_stays_within_what_may_be_locked() {
        for (ranks, cpus_each, own_bytes, kib) in
            [(128, 1, 64 << 10, 512), (128, 2, 64 << 10, 256), (128, 128, 8 << 20, 64)]
        {
            let layout = Layout::within(node(128, 0..cpus_each, own_bytes), 499, ranks);
            assert_eq!((layout.cpus.len() as u32, layout.buffer_bytes >> 10), (cpus_each, kib));
            let locked = layout.cpus.len() * (layout.buffer_bytes + 4096);
            assert!(locked <= (516 << 10) + own_bytes);
        }
    }

    #[test]
    fn many_cpus_get_fewer_samples_and_stay_within_the_open_files() {
        let periods = |cpus| {
            let layout = Layout::within(node(cpus, 0..cpus, usize::MAX), 500, 1);
            (layout.period / 1_000_000, layout.later_period.map(|period| period / 1_000_000))
        };
        assert_eq!([4, 128, 384].map(periods), [(2, Some(6)), (2, Some(24)), (72, None)]);
    }
}
