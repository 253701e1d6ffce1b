//! The library that tells of a program's processes and threads, and samples them by CPU timers.
//! Its source is in `preload/timers`.

pub mod files;
mod heap;
mod kernel;
mod memory;
mod note;
mod words;

use std::ffi::OsStr;
use std::io;

pub use heap::{HeapEvent, HeapEvents};
pub use kernel::{CannotSample, why_no_sampling};
use memory::Memory;
pub use memory::Sampling;
pub use note::{Mode, Note, Obstacle, Table};
pub use words::Words;

use crate::preload::follow::{self, Follower};

pub(crate) static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/timers.so"));
const SETTINGS_MARK: &[u8] = b"perfrig writes the settings here";
const SITES_MARK: &[u8] = b"perfrig writes the sites here";

/// Dropping it stops the library in the processes that are left. That waits, for a second at most,
/// until the programs that are just starting have loaded it.
pub struct Timers {
    // It is dropped first, since it does that waiting.
    memory: Memory,
    library: Follower,
}

impl Timers {
    /// A sample copies up to `stack_bytes` of its thread's stack. `sites` is as in
    /// [`crate::site_layout::VARIABLE`], or empty to leave MPI and OpenMP alone. Without
    /// `samples_heap`, the library does not stand between a program and its allocator.
    pub fn new(stack_bytes: usize, sites: &str, samples_heap: bool) -> io::Result<Self> {
        let (memory, mut library) = (Memory::new(stack_bytes)?, LIBRARY.to_vec());
        follow::fill_in(&mut library, SETTINGS_MARK, &memory.settings()?)?;
        follow::fill_in(&mut library, SITES_MARK, format!("{sites:.62}\0").as_bytes())?;
        match samples_heap {
            true => drop(memory.table(Table::Heap)?),
            false => heap::remove_wrappers(&mut library).ok_or(io::ErrorKind::InvalidData)?,
        }
        Ok(Self { memory, library: Follower::new(library)? })
    }

    /// Whether the first word of a command, which is looked for in `PATH` unless it has a slash,
    /// will load the library. Any other program must not get [`Self::list_entries`].
    pub fn suits(program: impl AsRef<OsStr>) -> bool {
        follow::suits(program.as_ref())
    }

    /// What to prepend to the lists in the program's environment. The library needs no variable.
    pub fn list_entries(&self) -> [(&'static str, String); 1] {
        [("LD_PRELOAD", self.library.path.clone())]
    }

    /// Call it before the program starts, and again to change the period. A process that has seen
    /// [`Sampling::None`] takes no more samples. Where [`why_no_sampling`] has a reason, none does.
    pub fn set_sampling(&self, sampling: Sampling, period_ns: u64) {
        let sampling = if why_no_sampling().is_some() { Sampling::None } else { sampling };
        self.memory.set_sampling(sampling, period_ns);
    }

    /// Has a known CPython take all its samples at that period, with their Python frames. Call it
    /// before the program starts, and again to change the period.
    pub fn sample_python(&self, period_ns: u64) {
        if why_no_sampling().is_none() {
            self.memory.set_python_period(period_ns);
        }
    }

    /// Has the library keep a table, which all processes share. Call it before the program starts.
    pub fn table(&self, table: Table) -> io::Result<Words> {
        self.memory.table(table)
    }

    /// Gives the notes that were finished since the last call, in that order.
    pub fn drain(&mut self, take: impl FnMut(Note)) {
        self.memory.drain(take);
    }
}
