//! perfrig's side of the memory for sites.
//!
//! A program may overwrite it like any other memory, so nothing that is read here is trusted.
#![allow(unsafe_code)]

use std::hash::{BuildHasher, RandomState};
use std::io;

use memmap2::{MmapOptions, MmapRaw};
use perfrig_runtime::MemoryFile;
use perfrig_runtime::layout::{Byte, Half};
use perfrig_runtime::site_layout::{Caller, Channel, Event, Header, Lane, Process, Site};
use perfrig_runtime::site_layout::{
    FIRST_RECORD, HEADER_BYTES, PROCESS_BYTES, PROCESS_MARK, PYTHON_MARK, ring_start,
};
use rustix::process::{Resource, getrlimit};

/// Only what is written takes memory.
const SIZE: u64 = 256 << 30;

pub struct Memory {
    file: MemoryFile,
    header: MmapRaw,
    ring_events: u64,
}

/// The mapping of a process's area, or of a thread's.
pub struct Area {
    map: MmapRaw,
    pub ring_start: u64,
}

/// Up to its first zero.
pub fn text_of(bytes: &[Byte]) -> String {
    let bytes = Vec::from_iter(bytes.iter().map(Byte::get).take_while(|byte| *byte != 0));
    String::from_utf8_lossy(&bytes).into()
}

impl Memory {
    pub fn create(uses_tsc: bool, ring_events: u64, exact_bits: u64) -> io::Result<Self> {
        let size = getrlimit(Resource::Fsize).current.map_or(SIZE, |limit| limit.min(SIZE));
        if size < HEADER_BYTES {
            return Err(io::Error::other("ulimit -f is too low"));
        }
        let file = MemoryFile::new("perfrig-sites")?;
        file.set_len(size)?;
        let header = MmapOptions::new().len(HEADER_BYTES as usize).map_raw(&*file)?;
        let memory = Self { file, header, ring_events };
        let header = memory.header();
        header.token.set(RandomState::new().hash_one(0));
        header.uses_tsc.set(uses_tsc.into());
        header.size.set(size);
        header.ring_events.set(ring_events);
        header.exact_bits.set(exact_bits);
        header.used.set(HEADER_BYTES);
        Ok(memory)
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the mapping is large enough and aligned, and any bytes are valid atomics.
        unsafe { &*self.header.as_ptr().cast() }
    }

    /// What a program needs to find it.
    pub fn address(&self) -> String {
        format!("{:x}:{}", self.header().token.get(), self.file.path())
    }

    pub fn area(&self, offset: u64, mark: u64) -> Option<Area> {
        let (is_process, ring_start) = (mark == PROCESS_MARK, ring_start(mark == PYTHON_MARK));
        let ring = self.ring_events * size_of::<Event>() as u64;
        let length = if is_process { PROCESS_BYTES } else { ring_start + ring };
        let is_inside = offset.checked_add(length)? <= self.file.metadata().ok()?.len();
        (is_inside && offset.is_multiple_of(HEADER_BYTES)).then_some(())?;
        let map =
            MmapOptions::new().offset(offset).len(length as usize).map_raw(&*self.file).ok()?;
        Some(Area { map, ring_start })
    }
}

impl Area {
    /// `T` is made of atomics, and its links must not be followed.
    fn list<T>(&self, offset: u64, count: usize) -> Option<&[T]> {
        let end = (offset as usize).checked_add(count.checked_mul(size_of::<T>())?)?;
        (end <= self.map.len() && (offset as usize).is_multiple_of(align_of::<T>()))
            .then_some(())?;
        // SAFETY: they are inside the mapping and aligned, and any bytes are valid atomics.
        Some(unsafe {
            std::slice::from_raw_parts(self.map.as_ptr().add(offset as usize).cast(), count)
        })
    }

    pub fn process(&self) -> &Process {
        // SAFETY: every area is larger than that, and any bytes are valid atomics.
        unsafe { &*self.map.as_ptr().cast() }
    }

    pub fn lane(&self) -> &Lane {
        // SAFETY: as above.
        unsafe { &*self.map.as_ptr().cast() }
    }

    pub fn channels(&self) -> &[Channel] {
        self.list(FIRST_RECORD, self.process().channels.get() as usize).unwrap_or_default()
    }

    pub fn site(&self, offset: u64) -> Option<&Site> {
        self.list(offset, 1)?.first()
    }

    /// Also gives the Python frames, if they were read.
    pub fn callers(&self, offset: u64) -> Option<(&[Caller], Option<Vec<u8>>)> {
        let site = self.site(offset)?;
        let (count, python) = (site.callers.get(), site.python_bytes.get().checked_sub(1));
        let bytes =
            python.and_then(|length| self.list(offset + Site::bytes(count, 0), length as usize));
        let python = bytes.map(|bytes| bytes.iter().map(Byte::get).collect());
        Some((self.list(offset + Site::bytes(0, 0), count as usize)?, python))
    }

    pub fn kernel_name(&self, site: &Site) -> Option<String> {
        let [offset, length] = site.gpu.name.each_ref().map(Half::get);
        self.list(offset.into(), length as usize).filter(|_| length > 0).map(text_of)
    }

    /// For a thread's area.
    pub fn ring_length(&self) -> u64 {
        (self.map.len() as u64 - self.ring_start) / size_of::<Event>() as u64
    }

    pub fn event(&self, number: u64) -> Event {
        let position = (number % self.ring_length()) as usize;
        // SAFETY: it is inside the ring and aligned, and any bytes are valid integers.
        unsafe {
            self.map
                .as_ptr()
                .add(self.ring_start as usize)
                .cast::<Event>()
                .add(position)
                .read_volatile()
        }
    }
}
