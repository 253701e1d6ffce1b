//! The way to perfrig's memory for sites, and this process's part of it.
#![allow(unsafe_code)]

use core::ffi::CStr;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, Release};

use super::python::PYTHON;
use crate::clock;
use crate::layout::{Byte, Link, Word};
use crate::site_layout::{Event, FIRST_RECORD, HEADER_BYTES, Header, Lane, Process};
use crate::site_layout::{PROCESS_BYTES, PROCESS_MARK, PYTHON_MARK};
use crate::sys::{self, File, Lock};

static PATH: [Byte; 64] = [const { Byte::zero() }; 64];
static TOKEN: Word = Word::zero();
static USES_TSC: Byte = Byte::zero();
static LOADED: Word = Word::zero();
static HEADER: Link<Header> = Link::none();
/// In a forked child: the header, which it may take up again.
static PARKED: Link<Header> = Link::none();
static PROCESS: Link<Process> = Link::none();
static PROCESS_OFFSET: Word = Word::zero();
static CREATING: Lock = Lock::new();

pub fn now() -> u64 {
    clock::ticks(USES_TSC.get() != 0)
}

/// `None` in a process that is not measured.
pub fn header() -> Option<&'static Header> {
    HEADER.get()
}

pub fn connect(address: &[u8]) -> Option<()> {
    let mut fields = address.split(|byte| *byte == b':');
    TOKEN.set(u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok()?);
    PATH.iter().zip(fields.next()?).for_each(|(place, byte)| place.set(*byte));
    // SAFETY: the file starts with a header, and the mapping stays.
    let shared: &Header = unsafe { map(0, HEADER_BYTES)?.cast().as_ref() };
    USES_TSC.set(shared.uses_tsc.get() as u8);
    LOADED.set(now());
    extern "C" fn nothing() {}
    // Neither MPI nor an OpenMP team lives on in a fork, and it must not write to its parent's sites.
    extern "C" fn in_child() {
        let had_mpi = PROCESS.get().is_some_and(|process| process.ranks.get() != 0);
        PARKED.set(header().or(PARKED.get()).filter(|_| !had_mpi));
        HEADER.set(None);
        PROCESS.set(None);
        CREATING.release();
    }
    sys::pthread_atfork(nothing, nothing, in_child);
    HEADER.set(Some(shared));
    Some(())
}

/// A forked worker that starts CUDA gets sites of its own.
pub fn resume_after_fork() {
    if let Some(parked) = PARKED.get().filter(|_| header().is_none()) {
        LOADED.set(now());
        HEADER.set(Some(parked));
    }
}

/// `None` once perfrig is gone, even if another process has taken its id.
fn open() -> Option<File> {
    let path = PATH.each_ref().map(Byte::get);
    let file = File::open(CStr::from_bytes_until_nul(&path).ok()?)?;
    (file.first_word() == Some(TOKEN.get())).then_some(file)
}

pub fn perfrig_lives() -> bool {
    sys::unnoticed(|| open().is_some())
}

fn map(offset: u64, length: u64) -> Option<NonNull<u8>> {
    sys::unnoticed(|| open()?.map(offset, length))
}

/// `T` is a process or a lane. perfrig sees it only once `fill` has run. Also gives its offset.
fn new_area<T>(length: u64, mark: u64, fill: impl FnOnce(&T)) -> Option<(&'static T, u64)> {
    let header = header()?;
    let create = || {
        let entry = header.areas.get(header.area_count.0.fetch_add(1, Relaxed) as usize)?;
        let take = |used| (used + length <= header.size.get()).then_some(used + length);
        let offset = header.used.0.fetch_update(Relaxed, Relaxed, take).ok()?;
        // SAFETY: nobody else has this area, zeros are valid, and the mapping stays.
        let area: &T = unsafe { map(offset, length)?.cast().as_ref() };
        fill(area);
        entry.0.store(offset + mark, Release);
        Some((area, offset))
    };
    create().or_else(|| {
        header.is_full.set(1);
        None
    })
}

/// `None` until a thread has a lane.
pub fn process() -> Option<&'static Process> {
    PROCESS.get()
}

pub fn ring_start() -> u64 {
    crate::site_layout::ring_start(PYTHON.get().is_some())
}

pub fn new_lane() -> Option<&'static Lane> {
    let fill = |process: &Process| {
        process.pid.set(sys::getpid() as u32);
        process.start.set(LOADED.get());
    };
    let create = || {
        if PROCESS.get().is_none() {
            let (process, offset) = new_area(PROCESS_BYTES, PROCESS_MARK, fill)?;
            PROCESS_OFFSET.set(offset);
            PROCESS.set(Some(process));
        }
        Some(())
    };
    CREATING.with(create)??;
    let fill = |lane: &Lane| {
        lane.tid.set(sys::thread_id() as u32);
        lane.process.set(PROCESS_OFFSET.get());
        lane.used.set(FIRST_RECORD);
    };
    let ring = header()?.ring_events.get() * size_of::<Event>() as u64;
    let mark = PYTHON.get().map_or(0, |_| PYTHON_MARK);
    new_area(ring_start() + ring, mark, fill).map(|(lane, _)| lane)
}
