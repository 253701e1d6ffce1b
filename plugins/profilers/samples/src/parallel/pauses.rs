//! Gives the pauses between a process's calls of CUDA the samples that fall into them.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Acquire;

use perfrig_runtime::site_layout::{GpuUse, PAUSES};
use perfrig_sdk::account::Activity;

use super::{Clock, Spot};

const MOST_HELD: usize = 8192;
const MOST_SPOTS: usize = 100_000;
/// A thread counts as launching for so many nanoseconds after a call.
const LATELY: u64 = 2_000_000;

/// As in [`perfrig_sdk::account::Pause`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Class {
    pub follows_wait: bool,
    pub is_once: bool,
}

/// Nanoseconds, and the number of samples.
type Weight = [u64; 2];

#[derive(Default)]
pub struct Pauses {
    pub ticks: HashMap<Class, u64>,
    /// By thread.
    pub spots: HashMap<(u32, Class, Spot), Weight>,
    /// For a thread that launches: how long the first thread has meanwhile waited at each node.
    pub meanwhile: HashMap<(u32, u32), u64>,
    read: u64,
    /// Samples whose pause may not have ended yet, each with its time and its thread.
    held: Vec<(u64, u32, Spot, Weight)>,
}

fn add(sum: &mut Weight, [nanoseconds, samples]: Weight) {
    *sum = [sum[0] + nanoseconds, sum[1] + samples];
}

impl Pauses {
    pub fn add_sample(&mut self, time: u64, tid: u32, spot: Spot, nanoseconds: u64) {
        self.held.push((time, tid, spot, [nanoseconds, 1]));
    }

    /// For a sample of the process's first thread, whose id is `pid`.
    pub fn note_meanwhile(
        &mut self,
        gpu: &GpuUse,
        clock: &Clock,
        pid: u32,
        sample: (u64, Spot, u64),
    ) {
        let (time, (activity, node), nanoseconds) = sample;
        let is_launching = gpu.inside.get() > 0 || clock.time_at(gpu.last.get()) + LATELY > time;
        let (thread, has_room) = (gpu.thread.get(), self.meanwhile.len() < MOST_SPOTS);
        if activity == Activity::Condition && is_launching && thread != pid && has_room {
            *self.meanwhile.entry((thread, node)).or_default() += nanoseconds;
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = u32> {
        self.spots.keys().map(|(.., (_, node))| *node).chain(self.meanwhile.keys().map(|key| key.1))
    }

    /// All samples up to `until` have been added.
    pub fn drain(&mut self, gpu: &GpuUse, clock: &Clock, until: u64) {
        let mut settled = clock.time_at(gpu.last.get());
        let count = gpu.pause_count.0.load(Acquire);
        self.held.sort_by_key(|sample| sample.0);
        self.read = self.read.clamp(count.saturating_sub(PAUSES as u64), count);
        while self.read < count {
            let pause = &gpu.pauses[self.read as usize % PAUSES];
            let [start, end] = [pause.start.get(), pause.end.get()];
            if clock.time_at(end) > until {
                settled = settled.min(clock.time_at(start));
                break;
            }
            let class = Class {
                follows_wait: pause.follows_wait.get() != 0,
                is_once: pause.is_once.get() != 0,
            };
            let ticks = self.ticks.entry(class).or_default();
            *ticks = ticks.saturating_add(end.saturating_sub(start));
            let over = self.held.partition_point(|sample| sample.0 <= clock.time_at(end));
            for (time, tid, spot, weight) in self.held.drain(..over) {
                let key = (tid, class, spot);
                let has_room = self.spots.len() < MOST_SPOTS || self.spots.contains_key(&key);
                if time >= clock.time_at(start) && has_room {
                    add(self.spots.entry(key).or_default(), weight);
                }
            }
            self.read += 1;
        }
        self.held.retain(|sample| sample.0 >= settled);
        // So many are of one long pause, in which their order does not matter.
        if self.held.len() > MOST_HELD {
            let (time, mut sums) = (self.held[0].0, HashMap::<_, Weight>::new());
            for (_, tid, spot, weight) in self.held.drain(..) {
                add(sums.entry((tid, spot)).or_default(), weight);
            }
            self.held
                .extend(sums.into_iter().map(|((tid, spot), weight)| (time, tid, spot, weight)));
            self.held.sort_by_key(|(.., [nanoseconds, _])| std::cmp::Reverse(*nanoseconds));
            self.held.truncate(MOST_HELD / 2);
        }
    }
}
