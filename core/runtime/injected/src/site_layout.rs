//! The memory in which a program tells perfrig of its calls of MPI, OpenMP and CUDA. Both sides
//! compile this file, and both come from the same binary, so it may change freely.
//!
//! It is a sparse file: a [`Header`], and then areas. A process's area has a [`Process`] and its
//! [`Channel`]s. A thread's has a [`Lane`], its [`Site`]s, and a ring of [`Event`]s. Times are ticks.

use super::layout::{Byte, Half, Link, Word};

/// Names the memory, as "TOKEN:PATH", where no preloaded library does.
pub const VARIABLE: &core::ffi::CStr = c"PERFRIG_SITES";
pub const HEADER_BYTES: u64 = 64 << 10;
pub const PROCESS_BYTES: u64 = 16 << 20;
/// Where in an area the channels or the sites begin.
pub const FIRST_RECORD: u64 = 32 << 10;
/// Added to an area's offset in [`Header::areas`].
pub const PROCESS_MARK: u64 = 1;
pub const PYTHON_MARK: u64 = 2;

/// Where in a thread's area the sites end, and the ring begins. Python's call paths are many and long.
pub const fn ring_start(is_python: bool) -> u64 {
    if is_python { 32 << 20 } else { 8 << 20 }
}
pub const MOST_AREAS: usize = 8000;
/// As [`Header::exact_bits`], it has every call logged.
pub const LOG_ALL: u64 = 64;
/// Class `n` has the sizes below 2^n that are in no lower class.
pub const SIZE_CLASSES: usize = 48;

#[repr(C)]
pub struct Header {
    /// Tells this file from any other that the same path may lead to.
    pub token: Word,
    pub uses_tsc: Word,
    pub size: Word,
    /// A power of two, which makes whole pages.
    pub ring_events: Word,
    /// Of a series of messages, the first 2^n are logged, and half as many in each later doubling.
    pub exact_bits: Word,
    // The program sets the rest.
    pub used: Word,
    pub area_count: Word,
    /// Why some process has loaded the runtime.
    pub has_hooks: Byte,
    pub is_watched: Byte,
    pub has_unknown_mpi: Byte,
    pub is_full: Byte,
    /// The offset of each area that is ready, with its mark.
    pub areas: [Word; MOST_AREAS],
}

#[repr(C)]
pub struct Process {
    pub pid: Half,
    pub rank: Half,
    /// 0 before `MPI_Init`.
    pub ranks: Half,
    /// Whether several threads may be in MPI at once.
    pub is_shared: Byte,
    /// Set if some messages are not among the channels.
    pub lacks_peers: Byte,
    /// When the runtime was loaded, and later when `MPI_Init` returned.
    pub start: Word,
    /// When `MPI_Finalize` was called, or 0.
    pub end: Word,
    pub channels: Word,
    pub gpu: GpuUse,
}

/// A process that makes no call of CUDA for so long pauses. It is 0.3 to 1 ms.
pub const PAUSE_TICKS: u64 = 1_000_000;
pub const PAUSES: usize = 1024;
pub const MOST_GPUS: usize = 64;

/// What concerns all the threads that call CUDA.
#[repr(C)]
pub struct GpuUse {
    /// When the first call began, or 0, and when the latest ended.
    pub first: Word,
    pub last: Word,
    /// The calls that are under way.
    pub inside: Word,
    /// The thread that made the latest call, and whether that waited for the GPU.
    pub thread: Half,
    pub has_waited: Byte,
    /// That of the latest kernel or graph.
    pub stream: Word,
    /// Whether a tool tells how long the work took on the GPU, and the nanoseconds that have no site.
    pub is_timed: Byte,
    pub unplaced: Word,
    /// Half the UUID of each GPU that it can see, and a bit for each that has run its kernels.
    pub visible: [Word; MOST_GPUS],
    pub used: Word,
    /// How many pauses have ended. The ring has the latest.
    pub pause_count: Word,
    pub pauses: [Pause; PAUSES],
}

#[repr(C)]
pub struct Pause {
    pub start: Word,
    pub end: Word,
    /// Whether it follows a wait for the GPU, and whether it ends at a site's first visit.
    pub follows_wait: Byte,
    pub is_once: Byte,
}

/// Counts messages of one kind, so that both sides know each by the same number.
#[repr(C)]
pub struct Channel {
    pub key: Word,
    pub next: Link<Channel>,
    /// That which counts all messages of this direction and peer.
    pub whole: Link<Channel>,
    pub count: Word,
    pub bytes: Word,
    /// Its rank in `MPI_COMM_WORLD`.
    pub peer: Half,
    /// For a whole: how many channels it has, and whether it counts sends.
    pub parts: Half,
    pub is_sent_total: Byte,
}

#[repr(C)]
pub struct Lane {
    pub tid: Half,
    /// The offset of its process's area.
    pub process: Word,
    /// Where its next site will be.
    pub used: Word,
    /// The bytes of the kernels' names, which lie before the ring.
    pub names: Word,
    /// How many events it has written, and how many of them perfrig has read.
    pub written: Word,
    pub read: Word,
    /// Set if an event found no room.
    pub has_dropped: Byte,
    /// Its time in MPI outside parallel regions, and without the start and end of MPI.
    pub serial_mpi: Word,
    /// The count and the bytes of each class of size: for sends, and then for collectives.
    pub sizes: [[[Word; 2]; SIZE_CLASSES]; 2],
}

pub mod site_kind {
    pub const MPI: u8 = 1;
    pub const PARALLEL: u8 = 2;
    pub const BARRIER: u8 = 3;
    pub const LOCK: u8 = 4;
    /// A call that hands out a loop's iterations.
    pub const SCHEDULE: u8 = 5;
    pub const GPU: u8 = 6;
}

/// The texts of CUDA's sites.
pub mod gpu_call {
    pub static KERNEL: &str = "cuda,kernel";
    pub static GRAPH: &str = "cuda,graph";
    pub static TO_GPU: &str = "cuda,to_gpu";
    pub static PAGEABLE_TO_GPU: &str = "cuda,to_gpu,pageable";
    pub static TO_HOST: &str = "cuda,to_host";
    pub static PAGEABLE_TO_HOST: &str = "cuda,to_host,pageable";
    pub static OTHER_COPY: &str = "cuda,copy";
    pub static FILL: &str = "cuda,fill";
    pub static WAIT: &str = "cuda,wait";
}

/// One function, called by one call path. Its [`Caller`]s follow it, and then its Python frames.
#[repr(C)]
pub struct Site {
    pub kind: Byte,
    /// Whether its callers reach the thread's first function.
    pub is_whole: Byte,
    /// Set once a call has moved bytes that could not be counted.
    pub uncounted: Byte,
    /// Set once a parallel region has made tasks.
    pub has_tasks: Byte,
    /// Its offset in the area.
    pub id: Half,
    pub callers: Half,
    /// Their length plus one, or 0.
    pub python_bytes: Half,
    /// "paradigm,role,name", then zeros.
    pub text: [Byte; 64],
    /// For a parallel region, where they are known: its body, and the function that runs that. For a
    /// kernel: its handle.
    pub callees: [Word; 2],
    // What it is found by.
    pub function: Word,
    pub stack: Word,
    pub python: Word,
    pub next_in_bucket: Link<Site>,
    /// The site that came after it the last time.
    pub successor: Link<Site>,

    pub visits: Word,
    pub ticks: Word,
    /// The part of `ticks` in tests that found nothing, and in probes.
    pub idle: Word,
    /// The visits that those were.
    pub idle_visits: Word,
    pub messages: Word,
    pub sent: Word,
    pub received: Word,
    pub shares: Shares,
    pub gpu: GpuSite,
}

#[repr(C)]
pub struct GpuSite {
    /// The offset and the length of a kernel's name.
    pub name: [Half; 2],
    /// For a copy that blocks: the fewest ticks that a call has taken for each MiB, or 0.
    pub fastest: Word,
    /// The bytes that were copied in the stream of the latest kernel.
    pub in_line: Word,
    /// On the GPU, if [`GpuUse::is_timed`].
    pub nanoseconds: Word,
}

/// How a team's time divides, estimated from the visits that were looked at closely.
#[repr(C)]
pub struct Shares {
    /// For a parallel region: its length, and its threads' time in all, at work, and waiting for
    /// the slowest.
    pub ticks: Word,
    pub thread_ticks: Word,
    pub work: Word,
    pub imbalance: Word,
    /// For the stretches that end here: their number, the threads' waiting, and the slowest's work.
    pub count: Word,
    pub waiting: Word,
    pub longest: Word,
    /// The thread that was the slowest for most of that time, if any was, and by how much.
    pub slowest: Word,
    pub lead: Word,
    pub threads: Word,
}

#[repr(C)]
pub struct Caller {
    /// The return address, and the caller's stack pointer.
    pub address: Word,
    pub stack: Word,
    /// Where that address is kept, or 0, and in what form.
    pub slot: Word,
    pub word: Word,
}

impl Site {
    /// With what follows it.
    pub const fn bytes(callers: u32, python_bytes: u32) -> u64 {
        let own = size_of::<Self>() + callers as usize * size_of::<Caller>();
        (own as u64 + python_bytes as u64 + 7) & !7
    }
}

pub mod event_kind {
    /// It ends a call, and comes after the call's other events.
    pub const CALL: u8 = 1;
    pub const SEND: u8 = 2;
    pub const SEND_START: u8 = 3;
    pub const SEND_END: u8 = 4;
    pub const RECEIVE: u8 = 5;
    pub const RECEIVE_START: u8 = 6;
    pub const RECEIVE_END: u8 = 7;
    pub const CANCELLED: u8 = 8;
    pub const COLLECTIVE: u8 = 9;
    pub const COLLECTIVE_START: u8 = 10;
    pub const COLLECTIVE_END: u8 = 11;
    /// The process has this `rank` in a new communicator.
    pub const MEMBER: u8 = 12;
}

/// OTF2's numbers, and two of our own.
pub mod operation {
    pub const BARRIER: u8 = 0;
    pub const BCAST: u8 = 1;
    pub const GATHER: u8 = 2;
    pub const GATHERV: u8 = 3;
    pub const SCATTER: u8 = 4;
    pub const SCATTERV: u8 = 5;
    pub const ALLGATHER: u8 = 6;
    pub const ALLGATHERV: u8 = 7;
    pub const ALLTOALL: u8 = 8;
    pub const ALLTOALLV: u8 = 9;
    pub const ALLTOALLW: u8 = 10;
    pub const ALLREDUCE: u8 = 11;
    pub const REDUCE: u8 = 12;
    pub const REDUCE_SCATTER: u8 = 13;
    pub const SCAN: u8 = 14;
    pub const EXSCAN: u8 = 15;
    pub const REDUCE_SCATTER_BLOCK: u8 = 16;
    pub const INIT: u8 = 30;
    pub const FINALIZE: u8 = 31;
}

/// The id of `MPI_COMM_WORLD`.
pub const WORLD: u64 = 0;
/// Messages whose tags differ by a multiple of this are numbered together.
pub const TAG_CLASSES: u32 = 1021;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Event {
    pub kind: u8,
    pub operation: u8,
    /// It stands for 2^n of its kind.
    pub stride: u8,
    /// For a call: whether it has ended a receive that is not logged.
    pub is_partial: u8,
    /// For a call: its site.
    pub tag: u32,
    /// A message's other side in `MPI_COMM_WORLD`, or a collective's root in its communicator.
    pub peer: u32,
    /// The communicator's size, and this process's rank in it.
    pub size: u32,
    pub rank: u32,
    pub communicator: u64,
    /// Its place among those of its channel. For a call: when the thread last met another rank.
    pub number: u64,
    pub request: u64,
    pub sent: u64,
    pub received: u64,
    /// When the call began. For the end of a request: when the call that made it began.
    pub start: u64,
    pub end: u64,
}

const _: () = assert!(size_of::<Header>() as u64 <= HEADER_BYTES);
const _: () = assert!(size_of::<Process>() as u64 <= FIRST_RECORD);
const _: () = assert!(size_of::<Lane>() as u64 <= FIRST_RECORD);
