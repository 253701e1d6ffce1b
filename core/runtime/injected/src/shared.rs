//! The way to perfrig: its memory, and the pipe that wakes it.
#![allow(unsafe_code)]

use core::ffi::CStr;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, Release};

use crate::clock;
use crate::layout::{Byte, CHUNK, Chunk, Header, Link, Module, Name, Node, Process, SLOT, Word};
use crate::layout::{Counts, EVENTS_IN_CHUNK, TraceEvent, kind};
use crate::sys::{self, File};

struct Path([Byte; 64]);

impl Path {
    fn open(&self) -> Option<File> {
        let bytes = self.0.each_ref().map(Byte::get);
        File::open(CStr::from_bytes_until_nul(&bytes).ok()?)
    }
}

static MEMORY: Path = Path([const { Byte::zero() }; 64]);
static PIPE: Path = Path([const { Byte::zero() }; 64]);
static TOKEN: Word = Word::zero();
static HEADER: Link<Header> = Link::none();
static LATEST_CHUNK: Link<Chunk> = Link::none();
static USES_TSC: Byte = Byte::zero();
pub static HAS_COUNTERS: Byte = Byte::zero();
/// Whether a hook needs only the time-stamp counter.
pub static IS_SIMPLE: Byte = Byte::zero();

pub fn now() -> u64 {
    clock::ticks(USES_TSC.get() != 0)
}

pub fn header() -> Option<&'static Header> {
    HEADER.get()
}

/// The variable is "RUNTIME:TOKEN:MEMORY:PIPE".
pub fn connect() -> Option<()> {
    let mut fields = sys::variable(c"PERFRIG_RUNTIME")?.split(|byte| *byte == b':').skip(1);
    TOKEN.set(u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok()?);
    for path in [&MEMORY, &PIPE] {
        path.0.iter().zip(fields.next()?).for_each(|(place, byte)| place.set(*byte));
    }
    // SAFETY: the file starts with a header, and the mapping stays.
    let header: &Header = unsafe { map(0, CHUNK)?.cast().as_ref() };
    USES_TSC.set(header.uses_tsc.get() as u8);
    HAS_COUNTERS.set((header.counter_count.get() > 0).into());
    IS_SIMPLE.set((USES_TSC.get() > HAS_COUNTERS.get()).into());
    HEADER.set(Some(header));
    Some(())
}

/// `None` once perfrig is gone, even if another process has taken its id.
fn open_memory() -> Option<File> {
    MEMORY.open().filter(|file| file.first_word() == Some(TOKEN.get()))
}

pub fn perfrig_lives() -> bool {
    sys::unnoticed(|| open_memory().is_some())
}

/// `offset` is a multiple of [`CHUNK`].
pub fn map(offset: u64, length: u64) -> Option<NonNull<u8>> {
    sys::unnoticed(|| open_memory()?.map(offset, length))
}

/// Tells perfrig of a new process or module.
pub fn announce(id: u32) -> bool {
    perfrig_lives() && sys::unnoticed(|| PIPE.open().is_some_and(|pipe| pipe.send(id)))
}

/// Gives the chunk and its offset.
fn new_chunk(kind: u8) -> Option<(&'static Chunk, u64)> {
    let header = header()?;
    let take = |count| (count < header.chunk_limit.get()).then_some(count + 1);
    let offset = header.chunks.0.fetch_update(Relaxed, Relaxed, take).ok()? * CHUNK;
    // SAFETY: nobody else has this chunk, zeros are a valid `Chunk`, and the mapping stays.
    let chunk: &Chunk = unsafe { map(offset, CHUNK)?.cast().as_ref() };
    chunk.kind.set(kind);
    Some((chunk, offset))
}

/// Zeroed memory for a table that perfrig does not read. It is in the shared file so that it is
/// told from the program's own. Each 64 KiB must start with a null or aligned address.
pub fn new_table(length: u64) -> Option<NonNull<u8>> {
    let (header, chunks) = (header()?, length.div_ceil(CHUNK));
    let take = |count| (count + chunks <= header.chunk_limit.get()).then_some(count + chunks);
    map(header.chunks.0.fetch_update(Relaxed, Relaxed, take).ok()? * CHUNK, length)
}

pub fn has_room_for_trace() -> bool {
    header().is_some_and(|header| {
        header.trace_chunks.0.fetch_add(1, Relaxed) < header.trace_chunk_limit.get()
    })
}

pub fn new_trace_chunk() -> Option<&'static [TraceEvent]> {
    let first = core::ptr::from_ref(new_chunk(kind::TRACE_CHUNK)?.0) as u64 + SLOT;
    // SAFETY: that many fit in the rest of the chunk, and zeros are valid events.
    Some(unsafe { core::slice::from_raw_parts(first as *const TraceEvent, EVENTS_IN_CHUNK) })
}

/// # Safety
/// It fits in a slot, starts with its kind, and is valid when all zero.
pub unsafe trait Record: 'static {}
// SAFETY: these are `repr(C)` and made of atomics; the layout's assertions give their sizes.
unsafe impl Record for Node {}
// SAFETY: as above.
unsafe impl Record for Process {}
// SAFETY: as above.
unsafe impl Record for Module {}
// SAFETY: as above.
unsafe impl Record for Name {}
// SAFETY: as above.
unsafe impl Record for Counts {}

/// One thread's supply of records.
#[repr(C)]
pub struct Arena {
    next: Word,
    next_id: Word,
    left: Word,
    exhausted: Byte,
}

impl Arena {
    /// `fill` gets the record and its id. perfrig sees it only once it has its kind.
    pub fn add<T: Record>(&self, kind: u8, fill: impl FnOnce(&T, u32)) -> Option<&'static T> {
        if self.left.get() == 0 {
            self.refill()?;
        }
        let (address, id) = (self.next.get(), self.next_id.get());
        // SAFETY: the slot is in this arena's chunk, and unused.
        let (record, its_kind) = unsafe { (&*(address as *const T), &*(address as *const Byte)) };
        fill(record, id as u32);
        its_kind.0.store(kind, Release);
        self.next.add(SLOT);
        self.next_id.add(1);
        self.left.set(self.left.get() - 1);
        Some(record)
    }

    pub fn add_node(&self, kind: u8, fill: impl FnOnce(&Node, u32)) -> Option<&'static Node> {
        if HAS_COUNTERS.get() == 0 {
            return self.add(kind, fill);
        }
        if self.left.get() == 1 {
            self.add(kind::PADDING, |_: &Counts, _| {});
        }
        self.add(kind, fill).inspect(|_| _ = self.add(kind::COUNTS, |_: &Counts, _| {}))
    }

    fn refill(&self) -> Option<()> {
        if self.exhausted.get() != 0 {
            return None;
        }
        self.exhausted.set(1);
        let (chunk, offset) = new_chunk(kind::CHUNK)?;
        LATEST_CHUNK.push(chunk, &chunk.previous);
        self.next.set(core::ptr::from_ref(chunk) as u64 + SLOT);
        self.next_id.set(offset / SLOT + 1);
        self.left.set(CHUNK / SLOT - 1);
        self.exhausted.set(0);
        Some(())
    }
}

/// The nodes of all this process's threads.
pub fn own_nodes() -> impl Iterator<Item = &'static Node> {
    let chunks = core::iter::successors(LATEST_CHUNK.get(), |chunk| chunk.previous.get());
    chunks.flat_map(|chunk| {
        let first = core::ptr::from_ref(chunk).cast::<Node>();
        // SAFETY: a chunk is that many slots, and any content is a valid node while its links
        // are not followed.
        let slots = (1..(CHUNK / SLOT) as usize).map(move |slot| unsafe { &*first.add(slot) });
        slots.take_while(|slot| slot.kind.get() != 0).filter(|slot| slot.kind.get() >= kind::THREAD)
    })
}

/// In a forked child.
pub fn disown_chunks() {
    LATEST_CHUNK.set(None);
}
