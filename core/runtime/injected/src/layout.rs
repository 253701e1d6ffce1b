//! The memory that perfrig shares with the program. Both sides compile this file, and both come
//! from the same binary, so it may change freely.
//!
//! It is a sparse file of chunks. The first holds the [`Header`]. Each other belongs to one thread
//! and holds a [`Chunk`], then either records or [`TraceEvent`]s. A record's id is its offset in
//! units of [`SLOT`], its first byte is its kind, and the first slot of kind 0 ends the chunk.
//! Links are addresses in the program, so perfrig follows ids instead.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicU64};

pub const CHUNK: u64 = 64 << 10;
pub const SLOT: u64 = 128;
/// Python's readers of a profile recurse, and give up at about a thousand levels.
pub const MAX_DEPTH: u32 = 400;

macro_rules! field {
    ($name:ident, $atomic:ty, $plain:ty) => {
        /// Atomic, so that signal handlers and other threads may look at it.
        #[repr(transparent)]
        pub struct $name(pub $atomic);

        impl $name {
            pub const fn zero() -> Self {
                Self(<$atomic>::new(0))
            }

            pub fn get(&self) -> $plain {
                self.0.load(Relaxed)
            }

            pub fn set(&self, value: $plain) {
                self.0.store(value, Relaxed);
            }

            /// Only for the field's one writer.
            pub fn add(&self, amount: $plain) {
                self.set(self.get().wrapping_add(amount));
            }
        }
    };
}
field!(Byte, AtomicU8, u8);
field!(Half, AtomicU32, u32);
field!(Word, AtomicU64, u64);

/// Null, or the address of something that is never freed.
#[repr(transparent)]
pub struct Link<T>(AtomicPtr<T>);

#[allow(unsafe_code)]
impl<T> Link<T> {
    pub const fn none() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()))
    }

    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: only `set` and `push` store here, and both take references that last for ever.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn set(&self, target: Option<&'static T>) {
        self.0.store(Self::address(target), Release);
    }

    /// Puts `item` at the head of a list that several threads add to.
    pub fn push(&self, item: &'static T, its_next: &Self) {
        let link = |head| {
            its_next.0.store(head, Relaxed);
            Some(Self::address(Some(item)))
        };
        let _ = self.0.fetch_update(Release, Relaxed, link);
    }

    fn address(target: Option<&'static T>) -> *mut T {
        target.map_or(core::ptr::null_mut(), |item| core::ptr::from_ref(item).cast_mut())
    }
}

#[repr(C)]
pub struct Header {
    /// Tells this file from any other that the same path may lead to.
    pub token: Word,
    pub uses_tsc: Word,
    /// One moment, on both clocks.
    pub ticks: Word,
    pub nanoseconds: Word,
    pub throttles: Word,
    /// Whether the program must ask about each region that it names itself.
    pub has_filter: Word,
    pub chunk_limit: Word,
    pub path_limit: Word,
    pub trace_chunk_limit: Word,
    pub counter_count: Word,
    pub counters: [Counter; MAX_COUNTERS],
    // The program counts these.
    pub chunks: Word,
    pub paths: Word,
    pub trace_chunks: Word,
    /// Threads and processes for which there was no memory.
    pub unrecorded: Word,
}

pub const MAX_COUNTERS: usize = 15;

/// An event for each thread to open.
#[repr(C)]
pub struct Counter {
    pub pmu_type: Half,
    /// The position of its group's first.
    pub leader: Half,
    pub configs: [Word; 3],
    /// Those of a `perf_event_attr`.
    pub flags: Word,
}

/// With counters, this follows a node, and has what was counted while that was the innermost.
#[repr(C)]
pub struct Counts {
    pub kind: Byte,
    pub values: [Word; MAX_COUNTERS],
}

/// Why a process has no counts.
pub mod uncounted {
    pub const REFUSED: u8 = 1;
    pub const SHARED: u8 = 2;
    pub const NO_DESCRIPTOR: u8 = 3;
}

pub mod kind {
    pub const CHUNK: u8 = 1;
    pub const TRACE_CHUNK: u8 = 2;
    pub const PROCESS: u8 = 3;
    pub const MODULE: u8 = 4;
    pub const NAME: u8 = 5;
    pub const COUNTS: u8 = 6;
    pub const PADDING: u8 = 7;

    // The rest are nodes.
    /// A thread. Its `origin` is its process, and its `address` is 1 + its OpenMP number, or 0.
    pub const THREAD: u8 = 8;
    /// What signal handlers do while they interrupt a hook. Its `origin` is the thread's node.
    pub const HANDLERS: u8 = 9;
    pub const FUNCTION: u8 = 10;
    pub const PARALLEL: u8 = 11;
    /// Its `address` is the id of a [`super::Name`].
    pub const NAMED: u8 = 12;
    /// A worker's share of the `PARALLEL` node whose id is its `address`.
    pub const WORKER: u8 = 13;
    /// Stands for the interrupted node, whose id is its `address`.
    pub const INTERRUPTED: u8 = 14;
    pub const TOO_DEEP: u8 = 15;
    pub const TOO_MANY: u8 = 16;
    /// Serves as `TOO_MANY` anywhere in its thread when there is no room even for that.
    pub const SPARE: u8 = 17;
}

/// Why a function is not measured.
pub mod dropped {
    pub const FILTERED: u8 = 1;
    pub const THROTTLED: u8 = 2;
}

#[repr(C)]
pub struct Chunk {
    pub kind: Byte,
    /// The process's previous chunk of records.
    pub previous: Link<Chunk>,
}

/// One call path of one thread. A path is open at most once at a time, so the open nodes are the
/// thread's stack. Times are in ticks.
#[repr(C)]
pub struct Node {
    pub kind: Byte,
    pub dropped: Byte,
    /// How far the function has moved the stack by the time of its entry hook.
    pub pushed: Byte,
    pub depth: Half,
    /// With `parent`, what it is looked up by.
    pub key: Word,
    pub parent: Link<Node>,
    pub next_in_bucket: Link<Node>,
    pub visits: Word,
    /// 0 unless it is open.
    pub start: Word,
    /// Where the stack stood when it was opened; one more after a tail call.
    pub stack: Word,
    pub total: Word,
    /// `THREAD`: the id of the first thread that has had it.
    pub min: Word,
    /// `THREAD`: when it ended, or 0.
    pub max: Word,
    /// Time in its children.
    pub inner: Word,
    pub id: Half,
    pub parent_id: Half,
    /// The module that holds `address`, if that is code.
    pub origin: Word,
    pub address: Word,
    /// `NAMED`: bytes out. `FUNCTION`: `total` when throttling last looked. `WORKER`: when its team
    /// ended. `THREAD`: 1 if it is its process's first.
    pub first: Word,
    /// `NAMED`: bytes in. `FUNCTION`: when throttling last looked. `PARALLEL`, `WORKER`: a link to
    /// the team's next worker. `THREAD`: 1 if its trace was cut.
    pub second: Word,
}

#[repr(C)]
pub struct Process {
    pub kind: Byte,
    pub aborted: Byte,
    pub cannot_erase: Byte,
    pub lost_tail_calls: Byte,
    /// Whether it has given values to Score-P's parameters or metrics.
    pub lost_user_values: Byte,
    pub uncounted: Byte,
    pub id: Half,
    pub pid: Half,
    /// The id of the process that it is a fork of, or 0.
    pub parent: Half,
    /// 0 before `MPI_Init`.
    pub mpi_size: Half,
    pub mpi_rank: Half,
    pub start: Word,
    /// When its exit handlers had run.
    pub exit: Word,
    /// When perfrig saw it gone.
    pub death: Word,
    /// The cost of a visit, in thousandths of a tick.
    pub visit_cost: Word,
    /// Calls that were found to have ended only at some later event.
    pub unseen_ends: Word,
}

/// An instrumented program or library. The program waits until perfrig has answered.
#[repr(C)]
pub struct Module {
    pub kind: Byte,
    pub answered: Byte,
    pub id: Half,
    pub process: Half,
    /// What was added to the file's addresses.
    pub bias: Word,
    pub start: Word,
    pub end: Word,
    /// A hash of its name.
    pub identity: Word,
    /// The offset and number of sorted pairs of words: the ranges, in the file's addresses, of
    /// the functions that are filtered.
    pub filtered: Word,
    pub filtered_count: Word,
    /// The offset and length of what perfrig has noted for itself.
    pub note: Word,
    pub note_length: Word,
    pub next: Link<Module>,
    pub hooks: Word,
    pub mapped_ranges: Word,
}

#[repr(C)]
pub struct Name {
    pub kind: Byte,
    /// Set once a call has moved bytes that could not be counted.
    pub uncounted: Byte,
    /// 0 unless perfrig has been asked about it.
    pub answer: Byte,
    /// Set once the program has ended it, or switched it, in the wrong place.
    pub misplaced: Byte,
    pub id: Half,
    /// This and the next two are for a region that the program names itself.
    pub hash: Word,
    pub line: Half,
    /// The id of the record in which the text goes on, or 0.
    pub rest: Half,
    /// "paradigm,role,name", perhaps [`BEFORE_FILE`] and a source file, then zeros.
    pub text: [Byte; SLOT as usize - 24],
}

pub const BEFORE_FILE: u8 = 0x1f;

/// What perfrig says of a [`Name`].
pub mod answer {
    pub const MEASURED: u8 = 1;
    pub const FILTERED: u8 = 2;
}

pub const EVENTS_IN_CHUNK: usize = (CHUNK - SLOT) as usize / size_of::<TraceEvent>();

/// A visit that has ended. The first with node 0 ends the chunk.
#[repr(C)]
pub struct TraceEvent {
    pub start: Word,
    pub end: Word,
    pub node: Word,
}

const _: () = assert!(size_of::<Node>() == SLOT as usize && size_of::<Name>() == SLOT as usize);
const _: () = assert!(size_of::<Process>() <= SLOT as usize);
const _: () = assert!(size_of::<Module>() <= SLOT as usize);
const _: () = assert!(size_of::<Counts>() == SLOT as usize);
