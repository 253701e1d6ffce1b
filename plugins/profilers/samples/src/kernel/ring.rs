//! One CPU's events, and the buffer that the kernel writes their records to.
#![allow(unsafe_code)]

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr, perf_event_mmap_page};
use perf_event_open_sys::{ioctls, perf_event_open};

use super::record;

const HEAD: usize = offset_of!(perf_event_mmap_page, data_head);
const TAIL: usize = offset_of!(perf_event_mmap_page, data_tail);

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub struct Event(pub OwnedFd);

impl Event {
    pub fn open(mut attributes: perf_event_attr, pid: u32, cpu: Option<u32>) -> io::Result<Self> {
        let (cpu, flags) = (cpu.map_or(-1, |cpu| cpu as i32), PERF_FLAG_FD_CLOEXEC.into());
        // SAFETY: the attributes state their own size, and a new descriptor has no other owner.
        unsafe {
            let file = checked(perf_event_open(&mut attributes, pid as i32, cpu, -1, flags))?;
            Ok(Self(OwnedFd::from_raw_fd(file)))
        }
    }

    /// Also for all that have inherited it.
    pub fn switch(&self, on: bool) -> io::Result<()> {
        let request = if on { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: the request takes no pointer.
        checked(unsafe { request(self.0.as_raw_fd(), 0) }).map(drop)
    }

    /// Not for those that have inherited it.
    pub fn set_period(&self, period: u64) -> io::Result<()> {
        // SAFETY: the kernel reads one word from that address.
        checked(unsafe { ioctls::PERIOD(self.0.as_raw_fd(), &raw const period as u64) }).map(drop)
    }

    pub fn write_to(&self, ring: &Ring) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        checked(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), ring.event.0.as_raw_fd()) })
            .map(drop)
    }
}

pub struct Ring {
    pub event: Event,
    /// A page that says where the records begin and end, then `size` bytes for them.
    memory: MmapRaw,
    size: usize,
}

impl Ring {
    pub fn map(event: Event, size: usize, page: usize) -> io::Result<Self> {
        let memory = MmapOptions::new().len(page + size).map_raw(&event.0)?;
        Ok(Self { event, memory, size })
    }

    fn position(&self, field: usize) -> &AtomicU64 {
        // SAFETY: both fields are aligned words in the first page, which live as long as the mapping.
        unsafe { AtomicU64::from_ptr(self.memory.as_mut_ptr().add(field).cast()) }
    }

    /// The oldest record. It has a second part if it wraps around.
    fn first(&self) -> Option<[&[u8]; 2]> {
        let tail = self.position(TAIL).load(Ordering::Relaxed);
        let unread = self.position(HEAD).load(Ordering::Acquire).wrapping_sub(tail) as usize;
        let start = tail as usize & (self.size - 1);
        let parts = |length: usize| {
            let before_end = length.min(self.size - start);
            // SAFETY: both parts lie in the mapping, and the kernel leaves what is between tail and
            // head alone. Moving the tail takes `&mut self`.
            (length <= unread.min(self.size)).then(|| unsafe {
                let data = self.memory.as_ptr().add(self.memory.len() - self.size);
                [
                    std::slice::from_raw_parts(data.add(start), before_end),
                    std::slice::from_raw_parts(data, length - before_end),
                ]
            })
        };
        parts(record::length(parts(8)?[0])?)
    }

    pub fn next_time(&self) -> Option<u64> {
        self.first().map(record::time)
    }

    pub fn has_only_one(&self) -> bool {
        let [head, tail] = [HEAD, TAIL].map(|field| self.position(field).load(Ordering::Acquire));
        self.first().is_some_and(|[first, second]| {
            (first.len() + second.len()) as u64 == head.wrapping_sub(tail)
        })
    }

    /// Lends the oldest record, and frees its place.
    pub fn take(&mut self, scratch: &mut Vec<u8>, read: impl FnOnce(&[u8])) {
        let Some([first, second]) = self.first() else { return };
        let length = first.len() + second.len();
        if second.is_empty() {
            read(first);
        } else {
            scratch.clear();
            scratch.extend_from_slice(first);
            scratch.extend_from_slice(second);
            read(scratch);
        }
        self.position(TAIL).fetch_add(length as u64, Ordering::Release);
    }
}
