//! The memory of all living processes together, with each page counted once. Amounts are in KiB.
//!
//! Only a walk of the page tables tells which pages are shared, and that is costly. Between walks,
//! a page counts only if it cannot be another process's too, so the sum errs on the low side.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Instant;

use rustix::time::{ClockId, clock_gettime};

use super::footprint::{Footprint, Share};
use crate::process::Process;

/// Sharing is measured when it may concern more than both of these.
const NOTABLE_KIB: u64 = 2 << 10;
const NOTABLE_PART: u64 = 50;
/// A process that shrinks by more during a walk spoils it.
const MOST_SHRINKING_KIB: u64 = 8 << 10;

const WALK_SECONDS_FOR_KIB: f64 = 1e-8;
/// The walks may take this much CPU time, and then this share of the run.
const FIRST_ALLOWANCE: f64 = 0.1;
const ALLOWED_SHARE: f64 = 0.002;
/// A longer walk would hold up the samples.
const LONGEST_WALK: f64 = 1.0;

struct ProcessMemory {
    /// With the process id, these tell a program from a later one.
    start_ticks: u64,
    is_fork: bool,
    /// `stat`'s count when the footprint was read.
    resident_pages: u64,
    thread: u32,
    footprint: Footprint,
    /// The most anonymous memory that it can have taken over from its parent.
    inherited: u64,
    share: Option<Share>,
}

impl ProcessMemory {
    fn surely_own(&self) -> u64 {
        self.footprint.anonymous.saturating_sub(self.inherited)
    }

    fn held(&self) -> u64 {
        self.share.map_or(self.surely_own(), |share| share.held(&self.footprint))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Peaks {
    pub resident: u64,
    /// Whether sharing was notable at that peak, and too costly or impossible to measure.
    pub is_lower_bound: bool,
    /// Without mapped files: what the kernel cannot drop.
    pub held: u64,
    /// The most files and shared memory that one process had mapped.
    pub mapped: u64,
    /// The highest peak of a process, as the kernel gives it and without the call paths.
    pub with_call_paths: u64,
    pub without_call_paths: u64,
}

pub struct ProcessesMemory {
    by_pid: HashMap<u32, ProcessMemory>,
    call_paths_file: Option<PathBuf>,
    start: Instant,
    walked_seconds: f64,
    pub peaks: Peaks,
}

fn thread_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

impl ProcessesMemory {
    pub fn new(call_paths_file: Option<PathBuf>) -> Self {
        let (by_pid, peaks) = Default::default();
        Self { by_pid, call_paths_file, start: Instant::now(), walked_seconds: 0.0, peaks }
    }

    /// How much memory perfrig keeps in the processes.
    pub fn call_paths(&self) -> u64 {
        let metadata = self.call_paths_file.as_ref().and_then(|file| file.metadata().ok());
        metadata.map_or(0, |metadata| std::os::unix::fs::MetadataExt::blocks(&metadata) / 2)
    }

    /// Gives the resident memory. Ancestors come first in `processes`.
    pub fn look(&mut self, processes: &[Process], may_walk: bool) -> u64 {
        self.update(processes);
        let all = self.sum(|process| process.footprint.resident());
        let largest_files = self.largest(|process| process.footprint.files);
        let in_doubt = all - self.sum(ProcessMemory::surely_own) - largest_files;
        let is_notable = in_doubt > NOTABLE_KIB.max(all / NOTABLE_PART);
        if !is_notable {
            self.by_pid.values_mut().for_each(|process| process.share = None);
        } else if may_walk && self.can_afford(all) {
            let before = thread_seconds();
            self.walk();
            self.walked_seconds += thread_seconds() - before;
        }

        let held = self.held();
        let files = self.sum(|process| {
            process.share.map_or(0, |share| share.files.min(process.footprint.files))
        });
        let resident = (held + files.max(largest_files))
            .max(self.largest(|process| process.footprint.resident()));
        let is_unmeasured =
            is_notable && self.by_pid.values().all(|process| process.share.is_none());
        if resident > self.peaks.resident {
            self.peaks.resident = resident;
            self.peaks.is_lower_bound = is_unmeasured && self.by_pid.len() > 1;
        }
        self.peaks.held = self.peaks.held.max(held);
        resident
    }

    pub fn held(&self) -> u64 {
        self.sum(ProcessMemory::held)
    }

    fn sum(&self, amount: impl Fn(&ProcessMemory) -> u64) -> u64 {
        self.by_pid.values().map(amount).sum()
    }

    fn largest(&self, amount: impl Fn(&ProcessMemory) -> u64) -> u64 {
        self.by_pid.values().map(amount).max().unwrap_or(0)
    }

    fn update(&mut self, processes: &[Process]) {
        let mut earlier = std::mem::take(&mut self.by_pid);
        let mut call_paths = None;
        for process in processes.iter().filter(|process| process.live_threads() > 0) {
            let stat = &process.stat;
            let known = (earlier.remove(&process.pid)).filter(|known| {
                (known.start_ticks, known.is_fork) == (stat.start_ticks, stat.is_fork)
            });
            let memory = match known {
                Some(known) if known.resident_pages == stat.resident_pages => Some(known),
                known => {
                    let call_paths = *call_paths.get_or_insert_with(|| self.call_paths());
                    self.read(process, known, call_paths)
                }
            };
            self.by_pid.extend(memory.map(|memory| (process.pid, memory)));
        }
    }

    fn read(
        &mut self,
        process: &Process,
        known: Option<ProcessMemory>,
        call_paths: u64,
    ) -> Option<ProcessMemory> {
        let (stat, thread) = (&process.stat, process.living_thread);
        let footprint = Footprint::read(thread, call_paths)?;
        let parent = self.by_pid.get(&stat.parent).filter(|_| stat.is_fork);
        // A child of `vfork` runs in its parent's memory. A true fork starts without mapped files.
        if parent.is_some_and(|parent| parent.resident_pages == stat.resident_pages) {
            return None;
        }
        let peaks = &mut self.peaks;
        peaks.mapped = peaks.mapped.max(footprint.mapped());
        if known.as_ref().is_none_or(|known| footprint.peak > known.footprint.peak) {
            peaks.with_call_paths = peaks.with_call_paths.max(footprint.peak);
            let own = footprint.peak.saturating_sub(footprint.call_paths);
            peaks.without_call_paths = peaks.without_call_paths.max(own);
        }
        let inherited = match (&known, parent) {
            (Some(known), _) => known.inherited,
            (None, Some(parent)) => parent.footprint.peak,
            (None, None) if stat.is_fork => u64::MAX,
            (None, None) => 0,
        };
        Some(ProcessMemory {
            start_ticks: stat.start_ticks,
            is_fork: stat.is_fork,
            resident_pages: stat.resident_pages,
            thread,
            footprint,
            inherited: inherited.min(footprint.anonymous),
            share: known.and_then(|known| known.share),
        })
    }

    fn can_afford(&self, kib: u64) -> bool {
        let allowance = FIRST_ALLOWANCE + ALLOWED_SHARE * self.start.elapsed().as_secs_f64();
        kib as f64 * WALK_SECONDS_FOR_KIB <= (allowance - self.walked_seconds).min(LONGEST_WALK)
    }

    /// Measures all or none: shares of different moments do not add up.
    fn walk(&mut self) -> Option<()> {
        let measure = |process: &ProcessMemory| process.footprint.measure_share(process.thread);
        let shares: Vec<Share> = self.by_pid.values().map(measure).collect::<Option<_>>()?;
        // One that has left meanwhile has passed its share on to those that were measured later.
        let mut newly_mapped = 0;
        for process in self.by_pid.values() {
            let now = Footprint::read(process.thread, process.footprint.call_paths)?;
            if now.resident() + MOST_SHRINKING_KIB < process.footprint.resident() {
                return None;
            }
            newly_mapped += now.mapped().saturating_sub(process.footprint.mapped());
        }
        // Those measured earlier were given too much of a page that another has mapped since.
        if newly_mapped > NOTABLE_KIB.max(self.sum(|process| process.footprint.resident()) / 1000) {
            return None;
        }
        self.by_pid
            .values_mut()
            .zip(shares)
            .for_each(|(process, share)| process.share = Some(share));
        Some(())
    }
}
