//! The table of files that the preloaded library keeps, and the stacks that belong to its counters.

use std::collections::BTreeMap;

use perfrig_runtime::preload::timers::Words;
use perfrig_runtime::preload::timers::files::calls_of_stack;

use super::thread::Doing;

/// Further call paths go with those that their counters have.
const MOST_STACKS: usize = 20_000;

pub struct FileCounts {
    pub table: Words,
    /// By counter, how many of its calls each stack stands for.
    pub stacks: BTreeMap<u32, Vec<(Doing, u64)>>,
    count: usize,
}

impl FileCounts {
    pub fn new(table: Words) -> Self {
        Self { table, stacks: BTreeMap::new(), count: 0 }
    }

    pub fn add_stack(&mut self, tag: u64, doing: Doing) {
        let (counter, calls) = calls_of_stack(tag);
        let stacks = self.stacks.get_mut(&counter);
        match stacks.and_then(|stacks| stacks.iter_mut().find(|(known, _)| *known == doing)) {
            Some((_, sum)) => *sum = sum.saturating_add(calls),
            None if self.count < MOST_STACKS && calls > 0 => {
                self.stacks.entry(counter).or_default().push((doing, calls));
                self.count += 1;
            }
            None => {}
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = u32> {
        self.stacks.values().flatten().filter_map(|(doing, _)| doing.node)
    }
}
