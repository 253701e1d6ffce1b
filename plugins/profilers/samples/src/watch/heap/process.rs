//! One process's sampled blocks, and the kernel's account of its memory.

use std::collections::{HashMap, VecDeque};

use perfrig_machine::process::{Stat, number_field};
use perfrig_machine::read_line;
use perfrig_runtime::preload::timers::HeapEvent;
use perfrig_sdk::account::Allocator;

use super::history::{History, Point, Rise};
use super::tally::{Amount, Holder, Tally};
use super::touched::Pages;

/// A smaller block is taken to be touched.
const LARGE: u64 = 2 << 20;
/// No block stands for more than one part in so many of the process, unless it is that large.
const FEWEST_SAMPLES: u64 = 16;
const FULL: f64 = 0.98;
/// Of the page table, at one reading. Each takes some 3 µs.
const MOST_READS: u32 = 100;
/// The library has no more, but a program may overwrite its notes.
const MOST_BLOCKS: usize = 1 << 17;
const MOST_PATHS: u64 = 1 << 14;
/// A smaller process is listed only if it has taken so many bytes in fresh pages.
const LEAST_RESIDENT: u64 = 16 << 20;
const LEAST_FAULTED: u64 = 3 * LEAST_RESIDENT;
/// In nanoseconds. With less CPU time, its faults are not worth a reading.
const LEAST_CPU: u64 = 20_000_000;
/// In nanoseconds. Readings get rarer as the process gets older, unless its memory changes.
const LONGEST_GAP: u64 = 500_000_000;

struct Block {
    holder: Holder,
    size: u64,
    weight: u64,
    is_mapped: bool,
    touched: f64,
    is_queued: bool,
}

#[derive(Default)]
pub struct Process {
    allocator: Allocator,
    has_lost: bool,
    /// Their nodes, by the library's numbers.
    paths: HashMap<u32, u32>,
    /// By address.
    blocks: HashMap<u64, Block>,
    /// The large ones that are not full yet, and how many of them are due to be looked at.
    unfilled: VecDeque<u64>,
    due: usize,
    turnover: HashMap<u32, Amount>,
    tally: Tally,
    history: History,
    resident: u64,
    faulted: u64,
    /// The latest reading, its time, the CPU time then, and whether it differed from the one before.
    last: (Point, u64, u64, bool),
    /// The private bytes when the unfilled blocks last became due.
    measured_at: f64,
}

/// What is left of a process.
#[derive(Clone, Default)]
pub struct Summary {
    pub pid: u32,
    pub seconds: f64,
    pub resident: u64,
    /// A page for each fault.
    pub faulted: u64,
    pub allocator: Allocator,
    pub has_lost: bool,
    pub peak_seconds: Option<f64>,
    pub holders: Vec<(Holder, Amount)>,
    pub turnover: Vec<(Holder, Amount)>,
    pub history: Vec<[f64; 2]>,
    pub rise: Option<Rise>,
}

impl Summary {
    pub fn rate(&self) -> Option<f64> {
        self.rise.as_ref().map(|rise| rise.bytes / rise.seconds)
    }
}

impl Block {
    fn amount(&self) -> Amount {
        let (allocated, size) = (self.weight as f64, self.size.max(1) as f64);
        let (touched, mapped) =
            (allocated * self.touched, if self.is_mapped { allocated } else { 0.0 });
        let expected = if self.is_mapped { touched } else { allocated };
        let (blocks, variance) = (allocated / size, allocated * (allocated - size).max(0.0));
        Amount { allocated, expected, touched, mapped, blocks, variance }
    }
}

impl Process {
    pub fn add_path(&mut self, number: u64, node: u32) {
        if number < MOST_PATHS {
            self.paths.insert(number as u32, node);
        }
    }

    pub fn add_event(&mut self, event: HeapEvent, time: u64) {
        match event {
            HeapEvent::Allocator(allocator) => self.allocator = allocator,
            HeapEvent::Lost => self.has_lost = true,
            HeapEvent::Freed { address } => self.remove(address, time),
            HeapEvent::Allocated { address, size, weight, path, is_mapped } => {
                self.remove(address, time);
                // The peak seeks out the moment in which a coarse sample happens to be alive.
                let known = self.resident.max(self.tally.total.touched as u64);
                let weight = weight.min(size.max(known / FEWEST_SAMPLES).max(LARGE));
                let (holder, is_queued) = (self.paths.get(&path).copied(), size >= LARGE);
                let touched = if is_queued { 0.0 } else { 1.0 };
                let block = Block { holder, size, weight, is_mapped, touched, is_queued };
                if self.blocks.len().max(self.unfilled.len()) < MOST_BLOCKS {
                    self.tally.add(holder, &block.amount(), 1.0, time);
                    self.blocks.insert(address, block);
                    if is_queued {
                        self.unfilled.push_front(address);
                        self.due += 1;
                    }
                }
            }
            HeapEvent::Turnover { path, bytes, size, is_mapped }
                if u64::from(path) < MOST_PATHS =>
            {
                let (touched, is_queued) = (1.0, false);
                let all =
                    Block { holder: None, size, weight: bytes, is_mapped, touched, is_queued };
                self.turnover.insert(path, Amount { variance: 0.0, ..all.amount() });
            }
            HeapEvent::Turnover { .. } => {}
        }
    }

    fn remove(&mut self, address: u64, time: u64) {
        if let Some(block) = self.blocks.remove(&address) {
            self.tally.add(block.holder, &block.amount(), -1.0, time);
        }
    }

    pub fn note_resident(&mut self, bytes: u64) {
        self.resident = self.resident.max(bytes);
    }

    pub fn private_bytes(&self) -> u64 {
        self.last.0.bytes as u64
    }

    /// `cpu` is the time that it has used.
    pub fn read(&mut self, pid: u32, cpu: u64, [since, now]: [u64; 2]) -> Option<()> {
        let (_, read, last_cpu, has_changed) = self.last;
        let gap = (now.saturating_sub(since) / 128).min(LONGEST_GAP);
        if now < read + gap && !has_changed && self.due == 0 {
            return None;
        }
        let mut point = Point { holders: HashMap::new(), ..self.last.0 };
        if cpu != last_cpu || read == 0 {
            let status = read_line(format!("/proc/{pid}/status"))?;
            let bytes = |name| number_field(&status, name).map(|kibibytes| kibibytes << 10);
            point.bytes = (bytes("RssAnon")? + bytes("VmSwap").unwrap_or(0)) as f64;
            point.mapped = bytes("VmData")? as f64;
            self.note_resident(bytes("VmHWM")?);
            if self.resident >= LEAST_RESIDENT || cpu >= LEAST_CPU {
                let page = rustix::param::page_size() as u64;
                self.faulted = Stat::of(pid).map_or(self.faulted, |it| it.minor_faults * page);
            }
        }
        let differs = |earlier: f64| (point.bytes - earlier).abs() > 0.005 * earlier;
        self.last = (point.clone(), now, cpu, differs(self.last.0.bytes));
        if differs(self.measured_at) {
            (self.due, self.measured_at) = (self.unfilled.len(), point.bytes);
        }
        self.measure(pid, now);
        point.seconds = 1e-9 * now.saturating_sub(since) as f64;
        point.allocated = self.tally.total.allocated;
        let held = self.tally.now.iter().map(|(holder, amount)| (*holder, amount.expected));
        point.holders = held.filter(|(_, bytes)| *bytes > 2e-4 * point.bytes).collect();
        self.history.add(point);
        Some(())
    }

    /// Looks how full the large blocks have become.
    fn measure(&mut self, pid: u32, now: u64) {
        if self.due == 0 {
            return;
        }
        let (mut pages, mut again) = (Pages::of(pid), Vec::new());
        while self.due > 0 && pages.as_ref().is_none_or(|pages| pages.reads < MOST_READS) {
            self.due -= 1;
            let Some(address) = self.unfilled.pop_front() else { continue };
            // Blocks that followed each other at one address each have their place in the queue.
            let Some(block) = self.blocks.get_mut(&address).filter(|it| it.is_queued) else {
                continue;
            };
            block.is_queued = false;
            let share = pages.as_mut().and_then(|pages| pages.touched(address, block.size));
            let (mut change, before) = (Amount::default(), block.amount());
            block.touched =
                block.touched.max(share.map_or(0.0, |it| if it < FULL { it } else { 1.0 }));
            change.add(&block.amount(), 1.0);
            change.add(&before, -1.0);
            self.tally.add(block.holder, &change, 1.0, now);
            again.extend((block.touched < 1.0).then_some(address));
        }
        for address in again {
            self.blocks.entry(address).and_modify(|block| block.is_queued = true);
            self.unfilled.push_back(address);
        }
    }

    /// `None` for a small one with few page faults.
    pub fn summary(&self, pid: u32, since: u64, now: u64) -> Option<Summary> {
        if self.resident < LEAST_RESIDENT && self.faulted < LEAST_FAULTED {
            return None;
        }
        let age = |time: u64| 1e-9 * time.saturating_sub(since) as f64;
        let (time, holders) = self.tally.peak(self.resident).unzip();
        let turnover =
            self.turnover.iter().map(|(path, all)| (self.paths.get(path).copied(), *all));
        Some(Summary {
            pid,
            seconds: age(now),
            resident: self.resident,
            faulted: self.faulted,
            allocator: self.allocator,
            has_lost: self.has_lost,
            peak_seconds: time.map(age),
            holders: holders.unwrap_or_default(),
            turnover: turnover.collect(),
            history: self.history.points.iter().map(|it| [it.seconds, it.bytes]).collect(),
            rise: self.history.rise(age(now)),
        })
    }
}
