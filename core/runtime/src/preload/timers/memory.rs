//! The memory into which programs write notes. `preload/timers/notes.c` has the other side.
//!
//! It has a header, a word for each slot, the slots, and the tables. That word is 0 for a free slot,
//! the writer's process id while it writes, and then [`FINISHED`]. A program may overwrite any of it.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Resource, getrlimit, test_kill_process};
use rustix::time::{ClockId, clock_gettime};

use super::note::{HEAD_BYTES, LONGEST_COMMAND, Note, REGISTER_BYTES, Table};
use super::words::Words;
use crate::path_of;

// The header's words.
const SAMPLING: usize = 0;
const PERIOD: usize = 1;
const IS_CLOSED: usize = 2;
const LOADING: usize = 3;
const LAST_LOADING: usize = 4;
const SEQUENCE: usize = 5;
const LOST: usize = 6;
const USED: usize = 7;
const PYTHON_PERIOD: usize = 9;
const WANTED_TABLES: usize = 10;
const HEADER: usize = 16;

const FINISHED: u64 = u64::MAX;
const PATH_BYTES: usize = 48;
const LARGEST_STACK: usize = 1 << 20;
const USUAL_NOTE: usize = 4 << 10;
const OTHER_NOTES: usize = 8192;
const LARGEST_PAGE: usize = 64 << 10;
/// Only the pages that are used take memory.
const TABLE_BYTES: usize = 8 << 20;
const LONGEST_LOADING: Duration = Duration::from_secs(1);

/// Which of a thread's CPU time is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    None,
    /// System calls and page faults, of the threads that spend at least 3% of their time there.
    Kernel,
    All,
}

/// Slots of one size.
struct Pool {
    /// In words.
    owners: Range<usize>,
    /// In bytes.
    start: usize,
    slot_size: usize,
}

impl Pool {
    fn slot(&self, owner: usize) -> usize {
        self.start + (owner - self.owners.start) * self.slot_size
    }
}

pub(super) struct Memory {
    file: File,
    words: Words,
    /// For samples, and for all other notes.
    pools: [Pool; 2],
    /// Where each starts, in bytes.
    tables: [u64; 2],
    stack_bytes: usize,
    buffer: Vec<u8>,
}

impl Memory {
    pub fn new(stack_bytes: usize) -> io::Result<Self> {
        let stack_bytes = stack_bytes.min(LARGEST_STACK);
        let cpus =
            rustix::thread::sched_getaffinity(None).map_or(usize::MAX, |set| set.count() as _);
        let samples = HEADER..HEADER + cpus.clamp(8, 128) * 32;
        let others = samples.end..samples.end + OTHER_NOTES;
        let (words, slot_size) = (others.end, HEAD_BYTES + LONGEST_COMMAND);
        let others = Pool { owners: others, start: words * 8, slot_size };
        let slot_size = (HEAD_BYTES + REGISTER_BYTES + stack_bytes + perfrig_python::LARGEST_STACK)
            .next_multiple_of(64);
        let samples = Pool { owners: samples, start: others.slot(others.owners.end), slot_size };

        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = File::from(memfd_create("perfrig_notes", flags)?);
        let start = samples.slot(samples.owners.end).next_multiple_of(LARGEST_PAGE);
        let [files, heap, size] = [0, 1, 2].map(|table| (start + table * TABLE_BYTES) as u64);
        // Beyond that limit, the kernel would answer with a deadly signal.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < size) {
            let why =
                format!("'ulimit -f' is below the {} KiB of perfrig's notes", size.div_ceil(1024));
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
        }
        file.set_len(size)?;
        let words = Words::map(&file, 0, words)?;
        // Nothing else counts the first program.
        words[LOADING].store(1, SeqCst);
        let (pools, tables) = ([samples, others], [files, heap]);
        Ok(Self { file, words, pools, tables, stack_bytes, buffer: Vec::new() })
    }

    /// The library's `struct settings`.
    pub fn settings(&self) -> io::Result<Vec<u8>> {
        let (status, mut bytes) = (self.file.metadata()?, path_of(&self.file).into_bytes());
        let namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino());
        let own = [status.dev(), status.ino(), namespace, status.len(), self.stack_bytes as u64];
        let pools = self.pools.iter().flat_map(|Pool { owners, start, slot_size }| {
            [owners.len(), owners.start * 8, *start, *slot_size].map(|size| size as u64)
        });
        bytes.resize(PATH_BYTES, 0);
        bytes.extend(own.into_iter().chain(pools).chain(self.tables).flat_map(u64::to_ne_bytes));
        Ok(bytes)
    }

    pub fn set_sampling(&self, sampling: Sampling, period_ns: u64) {
        self.words[PERIOD].store(period_ns, SeqCst);
        self.words[SAMPLING].store(sampling as u64, SeqCst);
    }

    pub fn set_python_period(&self, period_ns: u64) {
        self.words[PYTHON_PERIOD].store(period_ns, SeqCst);
    }

    pub fn table(&self, table: Table) -> io::Result<Words> {
        let words = Words::map(&self.file, self.tables[table as usize], TABLE_BYTES / 8)?;
        self.words[WANTED_TABLES].fetch_or(1 << table as u64, SeqCst);
        Ok(words)
    }

    pub fn drain(&mut self, mut take: impl FnMut(Note)) {
        // A note that is finished during the search may follow one that the search has passed.
        let first_late = self.words[SEQUENCE].load(SeqCst);
        let (mut finished, mut lost) = self.search();
        let late = first_late..self.words[SEQUENCE].load(SeqCst);
        finished.retain(|(sequence, ..)| !late.contains(sequence));
        finished.sort_unstable();
        for (_, pool, owner) in finished {
            let pool = &self.pools[pool];
            let mut read = |size: usize| {
                self.buffer.resize(size.min(pool.slot_size), 0);
                self.file.read_exact_at(&mut self.buffer, pool.slot(owner) as u64).ok()?;
                Some(Note::size(&self.buffer))
            };
            // Most of a slot is mostly unused.
            let read = read(USUAL_NOTE)
                .and_then(|size| if size > USUAL_NOTE { read(size) } else { Some(size) });
            self.words[owner].store(0, SeqCst);
            match read.and_then(|_| Note::parse(&self.buffer)) {
                Some(note) => take(note),
                None => lost += 1,
            }
        }
        lost += self.words[LOST].swap(0, SeqCst).min(u32::MAX.into());
        if lost > 0 {
            take(Note::Lost { count: lost });
        }
    }

    /// Gives each finished note's number, pool and word. Frees and counts the slots of dead writers.
    fn search(&self) -> (Vec<(u64, usize, usize)>, u64) {
        let (mut finished, mut abandoned) = (Vec::new(), 0);
        for (index, pool) in self.pools.iter().enumerate() {
            let used = self.words[USED + index].load(SeqCst) as usize;
            for owner in pool.owners.clone().take(used) {
                let (word, mut sequence) = (&self.words[owner], [0; 8]);
                match word.load(SeqCst) {
                    0 => {}
                    FINISHED => {
                        // If this fails, so will the reading of the whole slot.
                        _ = self.file.read_exact_at(&mut sequence, pool.slot(owner) as u64);
                        finished.push((u64::from_ne_bytes(sequence), index, owner));
                    }
                    writer if is_alive(writer) => {}
                    writer => {
                        abandoned +=
                            u64::from(word.compare_exchange(writer, 0, SeqCst, SeqCst).is_ok());
                    }
                }
            }
        }
        (finished, abandoned)
    }
}

fn is_alive(pid: u64) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}

impl Drop for Memory {
    /// A loader that has the library's path would complain if the file were gone.
    fn drop(&mut self) {
        self.words[IS_CLOSED].store(1, SeqCst);
        let now = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
        let is_loading = || self.words[LOADING].load(SeqCst) as i64 > 0;
        let last = Duration::from_nanos(self.words[LAST_LOADING].load(SeqCst));
        let end = Instant::now() + LONGEST_LOADING.saturating_sub(now.saturating_sub(last));
        while is_loading() && Instant::now() < end {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Writes a note of a new thread, as the library would.
    fn write(memory: &Memory, slot: usize, tid: u64, owner: u64) {
        let (pool, sequence) = (&memory.pools[1], memory.words[SEQUENCE].fetch_add(1, SeqCst));
        let (word, head) =
            (pool.owners.start + slot, [sequence, 2, 1, tid, 0, 1].map(u64::to_ne_bytes));
        memory.file.write_all_at(head.as_flattened(), pool.slot(word) as u64).unwrap();
        memory.words[USED + 1].fetch_max(slot as u64 + 1, SeqCst);
        memory.words[word].store(owner, SeqCst);
    }

    fn drain(memory: &mut Memory) -> (Vec<u32>, u64) {
        let (mut threads, mut lost) = (Vec::new(), 0);
        memory.drain(|note| match note {
            Note::Started { tid, .. } => threads.push(tid),
            Note::Lost { count } => lost += count,
            _ => {}
        });
        (threads, lost)
    }

    #[test]
    fn unfinished_notes_hold_up_no_others_and_a_dead_writers_are_freed() {
        let mut dead = std::process::Command::new("true").spawn().unwrap();
        dead.wait().unwrap();
        let mut memory = Memory::new(64).unwrap();
        write(&memory, 0, 10, dead.id().into());
        write(&memory, 1, 11, std::process::id().into());
        write(&memory, 3, 12, FINISHED);
        write(&memory, 2, 13, FINISHED);
        assert_eq!(drain(&mut memory), (vec![12, 13], 1));
        memory.words[memory.pools[1].owners.start + 1].store(FINISHED, SeqCst);
        assert_eq!(drain(&mut memory), (vec![11], 0));
        assert_eq!(drain(&mut memory), (vec![], 0));
    }

    #[test]
    fn a_program_cannot_shrink_the_memory() {
        assert!(Memory::new(64).unwrap().file.set_len(0).is_err());
    }

    fn word() -> impl Strategy<Value = u64> {
        prop_oneof![4 => 0..8u64, 1 => 0..300u64, 1 => Just(FINISHED), 1 => any::<u64>()]
    }

    proptest! {
        #[test]
        fn damaged_memory_is_read_once_and_works_afterwards(
            header in prop::collection::vec(word(), HEADER),
            slots in prop::collection::vec((0..2usize, 1..9usize, word(), prop::array::uniform8(word())), 0..20),
        ) {
            let mut memory = Memory::new(64).unwrap();
            memory.words.iter().zip(header).for_each(|(place, word)| place.store(word, SeqCst));
            for (pool, slot, owner, head) in slots {
                let (pool, head) = (&memory.pools[pool], head.map(u64::to_ne_bytes));
                let word = pool.owners.start + slot;
                memory.words[word].store(if owner < 6 { FINISHED } else { owner }, SeqCst);
                memory.file.write_all_at(head.as_flattened(), pool.slot(word) as u64).unwrap();
            }
            memory.drain(|note| match note {
                Note::Sample { registers, stack, period_ns, .. } => {
                    assert!(registers.len() == REGISTER_BYTES && stack.len() < 20_000 && period_ns > 0);
                }
                Note::Exec { command, .. } => assert!(command.len() <= LONGEST_COMMAND),
                _ => {}
            });
            prop_assert!(drain(&mut memory).0.is_empty());
            write(&memory, 0, 1234, FINISHED);
            prop_assert!(drain(&mut memory).0.contains(&1234));
            memory.words[LOADING].store(0, SeqCst);
        }
    }
}
