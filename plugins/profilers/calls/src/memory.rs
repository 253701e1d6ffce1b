//! perfrig's side of the memory that it shares with the program.
//!
//! A program may overwrite it like any other memory, so nothing that is read here is trusted.
#![allow(unsafe_code)]

use std::io;
use std::iter::successors;
use std::os::unix::fs::FileExt;

use memmap2::{MmapOptions, MmapRaw};
use perfrig_counters::{Chains, MOST_PATH_EVENTS, event_name};
use perfrig_profile::marks::USER_PARADIGM;
use perfrig_runtime::MemoryFile;
use perfrig_sdk::Group;
use perfrig_sdk::profile::Frame;
use rustix::process::{Resource, getrlimit};

use perfrig_runtime::clock;
use perfrig_runtime::layout::{
    BEFORE_FILE, Byte, CHUNK, Counts, EVENTS_IN_CHUNK, Header, Module, Name, Node, Process, SLOT,
    TraceEvent, kind,
};

/// Only what is written takes memory. The last quarter is for perfrig's own answers.
const SIZE: u64 = 256 << 30;
pub const SMALLEST_SIZE: u64 = 4 * CHUNK;
/// The counters' names are in the first chunk, after the header.
const NAMES_OFFSET: u64 = 4096;
const MOST_NAME_PARTS: usize = 100;

const _: () = assert!(MOST_PATH_EVENTS <= perfrig_runtime::layout::MAX_COUNTERS);

pub struct Memory {
    pub file: MemoryFile,
    first_chunk: MmapRaw,
}

impl Memory {
    pub fn create(token: u64) -> io::Result<Self> {
        let file = MemoryFile::new("perfrig-call-trees")?;
        let size = getrlimit(Resource::Fsize).current.map_or(SIZE, |limit| limit.min(SIZE));
        file.set_len(size.max(SMALLEST_SIZE))?;
        let memory = Self::open(file)?;
        let header = memory.header();
        header.token.set(token);
        header.uses_tsc.set(perfrig_machine::cpus::has_steady_tsc().into());
        header.chunk_limit.set(size.max(SMALLEST_SIZE) / CHUNK / 4 * 3);
        header.chunks.set(1);
        header.ticks.set(memory.now());
        header.nanoseconds.set(clock::nanoseconds());
        Ok(memory)
    }

    pub fn open(file: MemoryFile) -> io::Result<Self> {
        if file.metadata()?.len() < CHUNK {
            return Err(io::Error::other("this is not the memory of a measurement"));
        }
        Ok(Self { first_chunk: MmapOptions::new().len(CHUNK as usize).map_raw(&*file)?, file })
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the mapping is large enough and aligned, and any bytes are valid atomics.
        unsafe { &*self.first_chunk.as_ptr().cast() }
    }

    pub fn now(&self) -> u64 {
        clock::ticks(self.header().uses_tsc.get() != 0)
    }

    pub fn seconds_per_tick(&self) -> f64 {
        let header = self.header();
        let ticks = self.now().wrapping_sub(header.ticks.get());
        1e-9 * clock::nanoseconds().wrapping_sub(header.nanoseconds.get()) as f64 / ticks as f64
    }

    /// Only a limit on file size makes it so small that this happens.
    pub fn is_full(&self) -> bool {
        self.header().chunks.get() >= self.header().chunk_limit.get()
    }

    /// Where perfrig's answers begin.
    pub fn first_free(&self) -> u64 {
        self.header().chunk_limit.get() * CHUNK
    }

    pub fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length.min(1 << 20) as usize];
        self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    /// The events for each thread to open.
    pub fn set_counters(&self, group: &Group) -> io::Result<()> {
        const EXCLUDE_KERNEL: u64 = 1 << 5;
        const EXCLUDE_HV: u64 = 1 << 6;
        let (chains, mut names) = (Chains::of(group).numbers, Vec::new());
        for (((event, perf), chain), slot) in
            group.thread_events().zip(&chains).zip(&self.header().counters)
        {
            slot.pmu_type.set(perf.pmu_type);
            slot.leader.set(chains.iter().take_while(|other| *other != chain).count() as u32);
            let configs = [perf.config, perf.config1, perf.config2];
            slot.configs.iter().zip(configs).for_each(|(word, config)| word.set(config));
            slot.flags.set(
                u64::from(perf.exclude_kernel) * EXCLUDE_KERNEL
                    + u64::from(perf.exclude_hv) * EXCLUDE_HV,
            );
            names.push(event_name(event, group));
        }
        self.header().counter_count.set(names.len() as u64);
        self.file.write_all_at(&serde_json::to_vec(&names)?, NAMES_OFFSET)
    }

    pub fn counter_names(&self) -> Vec<String> {
        let text = self.read(NAMES_OFFSET, CHUNK - NAMES_OFFSET).unwrap_or_default();
        serde_json::from_slice(text.split(|byte| *byte == 0).next().unwrap_or_default())
            .unwrap_or_default()
    }

    /// The chunks that are in use now.
    pub fn records(&self) -> io::Result<Records> {
        let chunks = self.header().chunks.get().clamp(1, self.file.metadata()?.len() / CHUNK);
        Ok(Records(MmapOptions::new().len((chunks * CHUNK) as usize).map_raw(&*self.file)?))
    }
}

pub struct Records(MmapRaw);

impl Records {
    /// `T` is one of the layout's records. Its links must not be followed.
    fn at<T>(&self, id: u64) -> Option<&T> {
        let offset = id.checked_mul(SLOT).filter(|at| (CHUNK..self.0.len() as u64).contains(at))?;
        // SAFETY: the slot is inside the mapping and aligned, and any bytes are valid atomics.
        Some(unsafe { &*self.0.as_ptr().add(offset as usize).cast() })
    }

    fn kind(&self, id: u64) -> u8 {
        self.at(id).map_or(0, |kind: &Byte| kind.0.load(std::sync::atomic::Ordering::Acquire))
    }

    pub fn process(&self, id: u64) -> Option<&Process> {
        self.at(id).filter(|_| self.kind(id) == kind::PROCESS)
    }

    pub fn module(&self, id: u64) -> Option<&Module> {
        self.at(id).filter(|_| self.kind(id) == kind::MODULE)
    }

    pub fn name(&self, id: u64) -> Option<&Name> {
        self.at(id).filter(|_| self.kind(id) == kind::NAME)
    }

    /// What a name's records say.
    pub fn frame(&self, name: &Name) -> Option<Frame> {
        let parts = successors(Some(name), |part| self.name(part.rest.get().into()));
        let bytes = parts.take(MOST_NAME_PARTS).flat_map(|part| &part.text).map(Byte::get);
        let text = Vec::from_iter(bytes.take_while(|byte| *byte != 0));
        let text = String::from_utf8_lossy(&text);
        let (text, file) = text.rsplit_once(char::from(BEFORE_FILE)).unwrap_or((&text, ""));
        let [paradigm, role, shown] = text.splitn(3, ',').collect::<Vec<_>>()[..] else {
            return None;
        };
        let mut frame = Frame::named(shown, paradigm, role);
        frame.file = match paradigm {
            // So that a filter's `*/a.c` finds it, as it does a function's file.
            USER_PARADIGM if !file.is_empty() && !file.starts_with(['/', '.']) => {
                format!("./{file}")
            }
            USER_PARADIGM => file.into(),
            "openmp" => "OMP".into(),
            _ => paradigm.to_uppercase(),
        };
        frame.line = Some(name.line.get()).filter(|line| *line > 0);
        Some(frame)
    }

    pub fn counts(&self, id: u64) -> Option<&Counts> {
        self.at(id).filter(|_| self.kind(id) == kind::COUNTS)
    }

    pub fn node(&self, id: u64) -> Option<&Node> {
        self.at(id).filter(|_| self.kind(id) >= kind::THREAD)
    }

    /// The ids of the first slots of the chunks of one kind.
    fn chunks(&self, kind: u8) -> impl Iterator<Item = u64> {
        let firsts = (1..self.0.len() as u64 / CHUNK).map(|chunk| chunk * CHUNK / SLOT);
        firsts.filter(move |id| self.kind(*id) == kind)
    }

    pub fn trace_events(&self) -> impl Iterator<Item = &TraceEvent> {
        self.chunks(kind::TRACE_CHUNK).filter_map(|id| self.at::<TraceEvent>(id + 1)).flat_map(
            |first| {
                // SAFETY: that many follow the chunk's first slot, and any bytes are valid atomics.
                let events = unsafe { std::slice::from_raw_parts(first, EVENTS_IN_CHUNK) };
                events.iter().take_while(|event| event.node.get() != 0)
            },
        )
    }

    /// In ascending order.
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        let in_chunk =
            |first| (first + 1..first + CHUNK / SLOT).take_while(|id| self.kind(*id) != 0);
        self.chunks(kind::CHUNK).flat_map(in_chunk)
    }
}
