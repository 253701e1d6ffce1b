//! What perf_event and the preloaded timers tell of the program. Times are nanoseconds of the
//! monotonic clock.

use perfrig_python::Stack;
use perfrig_runtime::preload::timers::{HeapEvents, Table};

#[derive(Debug)]
pub enum Record<'a> {
    Sample(Sample<'a>),
    /// Where a thread changed the entry of a table that `tag` names. It stands for no time.
    Stack {
        table: Table,
        tag: u64,
        sample: Sample<'a>,
    },
    /// Sampled blocks were allocated or freed.
    Heap {
        pid: u32,
        time: u64,
        events: HeapEvents,
    },
    /// Memory was made executable.
    Mapped {
        pid: u32,
        range: std::ops::Range<u64>,
        offset: u64,
        inode: u64,
        path: &'a [u8],
        time: u64,
    },
    /// `name` is that of the file that was started, which may be cut to 15 bytes.
    Exec {
        pid: u32,
        name: &'a [u8],
        time: u64,
    },
    /// The whole of that name.
    Named {
        pid: u32,
        name: &'a [u8],
    },
    /// A thread of a new process, or of `parent` itself.
    Started {
        pid: u32,
        thread: u32,
        parent: u32,
        time: u64,
    },
    Ended {
        pid: u32,
        thread: u32,
        time: u64,
    },
    /// All the CPU time that a thread has had, as it tells just before its end or an `exec`.
    Used {
        thread: u32,
        cpu: u64,
        system: u64,
        blocks: Option<u64>,
        time: u64,
    },
    /// The same for a process, with its most resident bytes.
    Finished {
        pid: u32,
        cpu: u64,
        system: u64,
        peak_memory: Option<u64>,
        time: u64,
    },
    /// Nothing has told what the process has mapped.
    Unknown {
        pid: u32,
    },
    /// The timers take all samples of the process, with their Python frames.
    TimedPython {
        pid: u32,
    },
    /// A thread, or else the whole process, has no samples from the timers.
    Unsampled {
        pid: u32,
        thread: Option<u32>,
        what: &'static str,
    },
    /// Records of any kind found no room.
    Lost,
    /// The kernel held samples back.
    Throttled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    User,
    /// One of the other two.
    Kernel,
    SystemCall,
    PageFault,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub pid: u32,
    pub thread: u32,
    pub time: u64,
    /// The nanoseconds that it stands for.
    pub period: u64,
    pub mode: Mode,
    /// Those of user mode, as words. Empty if the thread has none.
    pub registers: &'a [u8],
    /// From the stack pointer up. Empty in a 32-bit process.
    pub stack: &'a [u8],
    /// Its Python frames, if they were read at that moment.
    pub python: Option<Stack<'a>>,
}

impl Record<'_> {
    pub fn time(&self) -> Option<u64> {
        match self {
            Self::Sample(Sample { time, .. })
            | Self::Stack { sample: Sample { time, .. }, .. }
            | Self::Heap { time, .. }
            | Self::Mapped { time, .. }
            | Self::Exec { time, .. }
            | Self::Started { time, .. }
            | Self::Used { time, .. }
            | Self::Finished { time, .. }
            | Self::Ended { time, .. } => Some(*time),
            _ => None,
        }
    }
}
