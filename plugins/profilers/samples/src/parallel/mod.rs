//! Reads what the runtime counts of MPI, OpenMP and CUDA, gives its sites their stacks, and logs
//! its events with the samples between them.

mod clock;
mod lane;
mod memory;
mod pauses;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Acquire;

use perfrig_parallel::log::Writer;
use perfrig_parallel::record::log_file;
use perfrig_runtime::site_layout::{Header, LOG_ALL, MOST_AREAS, PROCESS_MARK, PYTHON_MARK};
use perfrig_sdk::Context;
use perfrig_sdk::account::Activity;
use perfrig_sdk::profile::Numbered;

pub use self::clock::Clock;
pub use self::lane::{Lane, Spot};
pub use self::memory::text_of;
use self::memory::{Area, Memory};
use self::pauses::Pauses;
use crate::gather::Stacks;

/// Up to so many ranks, `exact_bits`. The logs of a large job must be small to be merged quickly.
const EXACT_BITS: [(u32, u64); 4] = [(16, 9), (256, 7), (8192, 5), (u32::MAX, 3)];
/// A default run logs at most 2^n times as many calls as it logs without a gap.
const MOST_CALLS_BITS: u64 = 9;
const RING_EVENTS: u64 = 1 << 14;
const DETAILED_RING_EVENTS: u64 = 1 << 18;

pub struct Process {
    pub area: Area,
    /// Its number among the commands.
    pub command: Option<u32>,
    pub ended: Option<u64>,
    /// Each with the number of its log.
    pub lanes: Vec<(u32, Lane)>,
    pub pauses: Pauses,
}

pub struct Recorder {
    memory: Memory,
    pub clock: Clock,
    pub stem: PathBuf,
    pub logs_all: bool,
    most_calls: u64,
    /// By the offsets of their areas.
    pub processes: BTreeMap<u64, Process>,
    /// Those of the logged samples.
    pub spots: Numbered<Spot>,
    /// The areas that were begun and are not ready yet, and how many were begun.
    awaited: Vec<usize>,
    begun: usize,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.area.process().pid.get()
    }

    pub fn uses_gpu(&self) -> bool {
        self.area.process().gpu.first.get() != 0
    }

    /// Whether it has called MPI or OpenMP.
    pub fn is_parallel(&self) -> bool {
        self.mpi().is_some() || self.lanes.iter().any(|(_, lane)| lane.is_parallel())
    }

    /// Its rank, and the number of ranks.
    pub fn mpi(&self) -> Option<(u32, u32)> {
        let process = self.area.process();
        Some((process.rank.get(), process.ranks.get())).filter(|(rank, ranks)| rank < ranks)
    }
}

impl Recorder {
    pub fn open(context: &Context) -> io::Result<Self> {
        let (pass, uses_tsc) = (context.pass(), perfrig_machine::cpus::has_steady_tsc());
        let bits =
            EXACT_BITS.iter().find(|(ranks, _)| pass.processes <= *ranks).map_or(0, |it| it.1);
        let logs_all = pass.trace_bytes.is_some();
        let (memory, most_calls) = match logs_all {
            true => (Memory::create(uses_tsc, DETAILED_RING_EVENTS, LOG_ALL)?, u64::MAX),
            false => (Memory::create(uses_tsc, RING_EVENTS, bits)?, 1 << (bits + MOST_CALLS_BITS)),
        };

        let (clock, stem) = (Clock::new(uses_tsc), context.journal().into());
        let (processes, spots, awaited, begun) = Default::default();
        Ok(Self { memory, clock, stem, logs_all, most_calls, processes, spots, awaited, begun })
    }

    /// What a program needs to find it.
    pub fn address(&self) -> String {
        self.memory.address()
    }

    pub fn header(&self) -> &Header {
        self.memory.header()
    }

    fn find_areas(&mut self) {
        let count = (self.header().area_count.get() as usize).clamp(self.begun, MOST_AREAS);
        self.awaited.extend(std::mem::replace(&mut self.begun, count)..count);
        for number in std::mem::take(&mut self.awaited) {
            let entry = self.header().areas[number].0.load(Acquire);
            let mark = entry & (PROCESS_MARK | PYTHON_MARK);
            let offset = entry - mark;
            match (entry != 0).then(|| self.memory.area(offset, mark)) {
                None => self.awaited.push(number),
                Some(None) => self.header().is_full.set(1),
                Some(Some(area)) if mark == PROCESS_MARK => {
                    let (command, ended, lanes, pauses) = Default::default();
                    self.processes.insert(offset, Process { area, command, ended, lanes, pauses });
                }
                Some(Some(area)) => match self.processes.get_mut(&area.lane().process.get()) {
                    Some(process) => {
                        let writer = Writer::new(log_file(&self.stem, number as u32));
                        process.lanes.push((number as u32, Lane::new(area, writer)));
                    }
                    None => self.awaited.push(number),
                },
            }
        }
    }

    fn living(processes: &mut BTreeMap<u64, Process>) -> impl Iterator<Item = &mut Process> {
        processes.values_mut().filter(|process| process.ended.is_none())
    }

    /// Comes before the records are read, so that those tell all that the sites need.
    pub fn note_progress(&mut self) {
        self.find_areas();
        if !self.processes.is_empty() {
            self.clock.update();
        }
        let lanes = self.processes.values_mut().flat_map(|process| &mut process.lanes);
        lanes.for_each(|(_, lane)| lane.note_progress());
    }

    /// `command` gives a process's number among the commands.
    pub fn drain(&mut self, stacks: &mut Stacks, time: u64, command: impl Fn(u32) -> Option<u32>) {
        let header = self.header();
        if header.is_watched.get() != 0 {
            stacks.has_hooks = header.has_hooks.get() != 0;
        }
        if !self.processes.is_empty() {
            self.clock.update();
        }
        for process in self.processes.values_mut() {
            let pid = process.pid();
            process.command = process.command.or_else(|| command(pid));
            for (_, lane) in &mut process.lanes {
                lane.place_sites(stacks, pid, time);
                lane.drain(&self.clock, &mut self.spots, self.most_calls);
            }
            if process.uses_gpu() {
                let until = self.clock.time_of_sample(time);
                process.pauses.drain(&process.area.process().gpu, &self.clock, until);
            }
        }
    }

    /// Places the last sites of a thread that ends, or with `None` of a program that is replaced.
    pub fn before_end(
        &mut self,
        (pid, tid): (u32, Option<u32>),
        command: Option<u32>,
        stacks: &mut Stacks,
        time: u64,
    ) {
        self.find_areas();
        for process in Self::living(&mut self.processes).filter(|process| process.pid() == pid) {
            self.clock.update();
            let end = self.clock.time_of_sample(time);
            // The next program of the process may have begun before its record is read.
            if self.clock.time_at(process.area.process().start.get()) > end {
                continue;
            }
            process.command = process.command.or(command);
            process.ended = tid.is_none_or(|tid| tid == pid).then_some(end);
            for (_, lane) in &mut process.lanes {
                if process.ended.is_some() || tid == Some(lane.tid()) {
                    lane.note_progress();
                    lane.place_sites(stacks, pid, time);
                }
            }
        }
    }

    pub fn add_sample(&mut self, [pid, tid]: [u32; 2], time: u64, spot: Spot, nanoseconds: u64) {
        let (clock, time) = (&self.clock, self.clock.time_of_sample(time));
        let is_in_mpi = spot.0 == Activity::Mpi;
        for process in Self::living(&mut self.processes).filter(|process| process.pid() == pid) {
            let (shared, has_mpi) = (process.area.process(), process.mpi().is_some());
            let [start, end] = [shared.start.get(), shared.end.get()];
            let is_in_job =
                has_mpi && time >= clock.time_at(start) && (end == 0 || time < clock.time_at(end));
            let has_lane = || process.lanes.iter().any(|(_, lane)| lane.tid() == tid);
            if process.uses_gpu() && (tid == pid || has_lane()) {
                process.pauses.add_sample(time, tid, spot, nanoseconds);
                if tid == pid {
                    process.pauses.note_meanwhile(
                        &shared.gpu,
                        clock,
                        pid,
                        (time, spot, nanoseconds),
                    );
                }
            }
            // The rest is for what a thread does outside MPI.
            let is_wanted = |lane: &Lane| lane.tid() == tid && !is_in_mpi;
            for (_, lane) in process.lanes.iter_mut().filter(|(_, lane)| is_wanted(lane)) {
                if is_in_job {
                    *lane.work.entry(spot).or_default() += nanoseconds;
                }
                if is_in_job || self.logs_all {
                    lane.add_sample(time, spot, nanoseconds);
                }
            }
        }
    }

    pub fn flush(&mut self) {
        let lanes = self.processes.values_mut().flat_map(|process| &mut process.lanes);
        lanes.for_each(|(_, lane)| lane.writer.flush());
    }
}
