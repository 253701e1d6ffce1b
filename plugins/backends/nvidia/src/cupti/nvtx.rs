//! Adds up the ranges that a program has marked with NVTX.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use perfrig_sdk::{Breakdown, Column};

use super::log::Log;

/// Deeper than the injected library follows.
const DEEPEST: usize = 200;

/// By range: how often it has ended, its nanoseconds, and those of its own work on the GPU.
#[derive(Default)]
pub struct Ranges(HashMap<u64, [u64; 3]>);

fn add(sum: &mut [u64; 3], amounts: [u64; 3]) {
    sum.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum = sum.saturating_add(amount));
}

impl Ranges {
    pub fn add_visit(&mut self, range: u64, nanoseconds: u64) {
        add(self.0.entry(range).or_default(), [1, nanoseconds, 0]);
    }

    pub fn add_work(&mut self, range: u64, nanoseconds: u64) {
        add(self.0.entry(range).or_default(), [0, 0, nanoseconds]);
    }

    pub fn breakdown(&self, log: &Log) -> Breakdown {
        let mut by_name = BTreeMap::<&str, [u64; 3]>::new();
        for (range, [calls, time, work]) in &self.0 {
            let outward =
                std::iter::successors(log.ranges.get(range), |(outer, _)| log.ranges.get(outer));
            let mut names = outward.take(DEEPEST).map(|(_, name)| name.as_str());
            let Some(own) = names.next() else { continue };
            let outer = BTreeSet::from_iter(names);
            // Inside a range of the same name, its time is counted already.
            add(
                by_name.entry(own).or_default(),
                [*calls, if outer.contains(own) { 0 } else { *time }, *work],
            );
            for name in outer.into_iter().filter(|name| *name != own) {
                add(by_name.entry(name).or_default(), [0, 0, *work]);
            }
        }
        let mut breakdown = Breakdown::new(
            "NVTX ranges",
            [
                Column::total("Calls", "", "").integer(),
                Column::total("Time", "s", "On the host"),
                Column::total("GPUTime", "s", "Of the kernels and copies that were launched in it"),
            ],
        );
        let mut all = Vec::from_iter(by_name);
        all.sort_by_key(|(_, [_, time, work])| std::cmp::Reverse(*time.max(work)));
        for (name, [calls, time, work]) in all {
            breakdown.add(
                name,
                None,
                [calls as f64, time as f64 / 1e9, work as f64 / 1e9].map(Some).into(),
            );
        }
        let cut = log
            .most_ranges
            .map(|most| format!("only the first {most} different ranges of a process"));
        breakdown.caveats.extend(cut);
        breakdown
    }
}
