//! Who holds each process's memory, from the allocations that the preloaded library samples, and how
//! that memory grows. `docs/memory.md` says what the numbers mean.

mod history;
mod process;
mod saving;
mod tally;
mod touched;

use std::collections::HashMap;

use perfrig_runtime::preload::timers::Table;

use self::process::Process;
pub use self::process::Summary;
pub use self::saving::Saving;
pub use self::tally::Amount;
use super::programs::Programs;
use crate::gather::Stacks;
use crate::record::Record;

/// In nanoseconds.
const READING_GAP: u64 = 40_000_000;

/// What is kept of the processes of one program that have ended.
#[derive(Clone, Default)]
pub struct Kept {
    pub largest: Summary,
    /// The one that grew fastest.
    pub growing: Option<Summary>,
    /// How many grew, and their bytes a second.
    pub growths: (u32, f64),
}

#[derive(Default)]
pub struct Heaps {
    living: HashMap<u32, Process>,
    /// By command.
    ended: HashMap<u32, Kept>,
    read: u64,
    /// Why no process tells of its allocations.
    pub why_unsampled: Option<String>,
}

impl Kept {
    fn add(&mut self, summary: Summary) {
        if let Some(rate) = summary.rate() {
            self.growths = (self.growths.0 + 1, self.growths.1 + rate);
            if self.growing.as_ref().and_then(Summary::rate) < Some(rate) {
                self.growing = Some(summary.clone());
            }
        }
        if summary.resident >= self.largest.resident {
            self.largest = summary;
        }
    }
}

impl Heaps {
    /// Call it before `programs` learns of the record.
    pub fn note(&mut self, record: &Record, programs: &Programs, stacks: &mut Stacks) {
        match *record {
            Record::Stack { table: Table::Heap, tag, ref sample } => {
                let process = self.living.get_mut(&sample.pid);
                if let Some((process, node)) = process.zip(stacks.add_stack(sample)) {
                    process.add_path(tag, node);
                }
            }
            Record::Heap { pid, time, ref events } if programs.get(pid).is_some() => {
                let process = self.living.entry(pid).or_default();
                events.iter().flatten().for_each(|event| process.add_event(*event, time));
            }
            Record::Finished { pid, peak_memory: Some(peak), .. } => {
                self.living.entry(pid).and_modify(|process| process.note_resident(peak));
            }
            Record::Exec { pid, time, .. } => self.end(pid, time, programs),
            Record::Ended { pid, time, .. }
                if programs.get(pid).is_some_and(|it| it.threads == 1) =>
            {
                self.end(pid, time, programs)
            }
            _ => {}
        }
    }

    fn end(&mut self, pid: u32, time: u64, programs: &Programs) {
        if let Some((process, life)) = self.living.remove(&pid).zip(programs.get(pid))
            && let Some(summary) = process.summary(pid, life.since, time)
        {
            self.ended.entry(life.command).or_default().add(summary);
        }
    }

    pub fn look(&mut self, programs: &Programs, now: u64) {
        if now < self.read + READING_GAP {
            return;
        }
        self.read = now;
        for pid in programs.by_age() {
            if let Some(life) = programs.get(pid).filter(|life| now >= life.since + READING_GAP) {
                self.living.entry(pid).or_default().read(pid, life.cpu, [life.since, now]);
            }
        }
    }

    /// The private memory of all living processes.
    pub fn private_bytes(&self) -> u64 {
        self.living.values().map(Process::private_bytes).sum()
    }

    /// By command.
    pub fn so_far(&self, programs: &Programs, now: u64) -> HashMap<u32, Kept> {
        let mut all = self.ended.clone();
        for (pid, process) in &self.living {
            let Some(life) = programs.get(*pid) else { continue };
            if let Some(summary) = process.summary(*pid, life.since, now) {
                all.entry(life.command).or_default().add(summary);
            }
        }
        all
    }
}
