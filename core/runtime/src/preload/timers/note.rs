//! What the library tells. `struct note` in `preload/timers/timers.h` has the other side.

use perfrig_python::Stack;

use super::heap::{self, HeapEvents};

pub(super) const HEAD_BYTES: usize = 64;
pub(super) const LONGEST_COMMAND: usize = 128;
pub(super) const REGISTER_BYTES: usize = 8 * if cfg!(target_arch = "x86_64") {
    17
} else if cfg!(target_arch = "aarch64") {
    33
} else {
    34
};
/// No id of Linux's is larger.
const LARGEST_ID: u64 = 1 << 22;
/// Thirty years. Sums of such times do not overflow soon.
const LONGEST_TIME: u64 = 1 << 60;
const LONGEST_PERIOD: u64 = 1 << 44;

/// Where a sampled thread was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    User,
    SystemCall,
    PageFault,
}

/// What the library can keep count of, beside its notes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Files,
    Heap,
}

/// Why a thread or a process gives no samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The program handles, ignores or waits for SIGURG, as those in Go do.
    SignalInUse,
    /// It started with SIGURG blocked. A thread is sampled again once it unblocks it.
    SignalBlocked,
    /// Its own stack for signals is too small, or there was no memory for one.
    SmallSignalStack,
    /// The limit of pending signals is low, or the kernel refused a timer.
    NoTimer,
    /// It set up seccomp or locked its memory. Nothing more is told of it, or of what it starts.
    Restricted,
}

/// Each `time` is in nanoseconds of `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note<'a> {
    /// A program and its libraries have been loaded. After `vfork` or `posix_spawn`, this is the
    /// process's first note. `command` is the name of the file, or of the script.
    /// With `is_python`, the library takes all samples of the process and of its forks.
    Exec { pid: u32, parent: u32, time: u64, command: &'a [u8], is_python: bool },
    /// After a fork, `tid` is `pid` and `parent` is the process that forked. For a new thread,
    /// `parent` is `pid`.
    Started { pid: u32, tid: u32, parent: u32, time: u64 },
    /// Also for each thread that still runs when its process exits. Only the one that exits can
    /// tell how often it has blocked.
    ThreadEnded { pid: u32, tid: u32, time: u64, cpu_ns: u64, system_ns: u64, blocks: Option<u64> },
    /// There is none for a process that a signal ends. The CPU times are the process's since its
    /// fork, earlier programs included and children not. The peak is this program's alone. With
    /// `before_exec` the process goes on: as another program, or as the same if the exec fails.
    ProcessEnded {
        pid: u32,
        time: u64,
        user_ns: u64,
        system_ns: u64,
        peak_bytes: Option<u64>,
        before_exec: bool,
    },
    /// It stands for `period_ns` of CPU time. The registers are in perf_event's order, and the stack
    /// starts at the stack pointer. It is empty where `process_vm_readv` is forbidden.
    Sample {
        pid: u32,
        tid: u32,
        time: u64,
        period_ns: u64,
        mode: Mode,
        registers: &'a [u8],
        stack: &'a [u8],
        /// `None` if the process is no known Python, or the frames could not be read.
        python: Option<Stack<'a>>,
    },
    /// Where a thread was when it changed the entry of a table that `tag` names. The rest is as in a sample.
    Stack {
        pid: u32,
        tid: u32,
        time: u64,
        table: Table,
        tag: u64,
        registers: &'a [u8],
        stack: &'a [u8],
        python: Option<Stack<'a>>,
    },
    /// What a process has allocated and freed, by its samples.
    Heap { pid: u32, time: u64, events: HeapEvents },
    /// From now on, a thread or else the whole process gives no samples.
    Unsampled { pid: u32, tid: Option<u32>, time: u64, why: Obstacle },
    /// Notes found no room, were damaged, or were left unfinished.
    Lost { count: u64 },
}

impl<'a> Note<'a> {
    /// How much of the slot a sample takes, by its head.
    pub(super) fn size(slot: &[u8]) -> usize {
        let word = |at: usize| slot.as_chunks().0.get(at).copied().map_or(0, usize::from_ne_bytes);
        match word(1) {
            6 | 8 => (HEAD_BYTES + REGISTER_BYTES + (word(6) >> 8)).saturating_add(word(7)),
            _ => 0,
        }
    }

    /// `None` for a slot that the library cannot have written.
    pub(super) fn parse(slot: &'a [u8]) -> Option<Self> {
        let (head, data) = slot.split_at_checked(HEAD_BYTES)?;
        let head: [[u8; 8]; 8] = head.as_chunks().0.try_into().ok()?;
        let [_, kind, pid, tid, time, first, second, third] = head.map(u64::from_ne_bytes);
        let id = |word: u64| (word <= LARGEST_ID).then_some(word as u32);
        let span = |word: u64| (word <= LONGEST_TIME).then_some(word);
        let (pid, tid, time) = (id(pid).filter(|pid| *pid > 0)?, id(tid)?, span(time)?);
        let copies = || {
            let (registers, stack) = data.split_at_checked(REGISTER_BYTES)?;
            let (stack, rest) = stack.split_at_checked(third as usize)?;
            let python = match (second as usize >> 8).checked_sub(1) {
                Some(size) => Some(Stack(rest.get(..size)?)),
                None => None,
            };
            Some((registers, stack, python))
        };
        Some(match kind {
            1 => {
                let command = data.get(..second as usize)?;
                Self::Exec { pid, parent: id(first)?, time, command, is_python: third != 0 }
            }
            2 => Self::Started { pid, tid, parent: id(first)?, time },
            3 => {
                let (cpu_ns, system_ns) = (span(first)?, span(third)?);
                Self::ThreadEnded {
                    pid,
                    tid,
                    time,
                    cpu_ns,
                    system_ns,
                    blocks: second.checked_sub(1),
                }
            }
            4 | 5 => Self::ProcessEnded {
                pid,
                time,
                user_ns: span(first)?,
                system_ns: span(second)?,
                peak_bytes: (third > 0).then_some(third),
                before_exec: kind == 5,
            },
            6 if (1..=LONGEST_PERIOD).contains(&first) => {
                let mode =
                    *[Mode::User, Mode::SystemCall, Mode::PageFault].get(second as usize & 0xff)?;
                let (registers, stack, python) = copies()?;
                Self::Sample { pid, tid, time, period_ns: first, mode, registers, stack, python }
            }
            7 => {
                use Obstacle::*;
                let all = [SignalInUse, SignalBlocked, SmallSignalStack, NoTimer, Restricted];
                let why = *all.get(first as usize)?;
                Self::Unsampled { pid, tid: (tid > 0).then_some(tid), time, why }
            }
            8 => {
                let table = *[Table::Files, Table::Heap].get(second as usize & 0xff)?;
                let (registers, stack, python) = copies()?;
                Self::Stack { pid, tid, time, table, tag: first, registers, stack, python }
            }
            9 => Self::Heap { pid, time, events: heap::parse(data, first as usize)? },
            _ => return None,
        })
    }
}
