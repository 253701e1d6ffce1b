//! The bytes that an ended process has read and written.
//!
//! Only root may open a zombie's `io` file, but waiting for it adds its counts to perfrig's. Those
//! also hold what perfrig's own threads do meanwhile, which each thread's file tells.

use std::collections::BTreeMap;

use perfrig_machine::{KernelFile, process};

/// How often to look for a moment at which no other thread finishes a read or a write.
const MOST_ATTEMPTS: usize = 50;

/// Read and written.
pub type Bytes = [u64; 2];

fn minus(a: Bytes, b: Bytes) -> Bytes {
    [0, 1].map(|kind| a[kind].saturating_sub(b[kind]))
}

fn plus(a: Bytes, b: Bytes) -> Bytes {
    [0, 1].map(|kind| a[kind] + b[kind])
}

struct Thread {
    file: KernelFile,
    latest: Bytes,
}

/// perfrig's counts, and what its threads had of them just before and just after.
struct Snapshot {
    whole: Bytes,
    threads_before: Bytes,
    threads_after: Bytes,
}

pub struct ReapedIo {
    whole: KernelFile,
    /// All but the calling one, whose only I/O is `own_bytes`.
    threads: BTreeMap<u32, Thread>,
    /// Read from these files.
    own_bytes: u64,
}

impl ReapedIo {
    /// `None` if the kernel does not count I/O.
    pub fn new() -> Option<Self> {
        let mut whole = KernelFile::new("/proc/self/io");
        whole.text().ok()?;
        Some(Self { whole, threads: BTreeMap::new(), own_bytes: 0 })
    }

    /// Gives what `reap` adds. If another thread never pauses, that lacks what the thread has done
    /// during two snapshots. If one ends meanwhile, it holds that thread's last moments.
    pub fn added_by<T>(&mut self, reap: impl FnOnce() -> T) -> (T, Option<Bytes>) {
        let living = process::threads(std::process::id());
        self.threads.retain(|id, _| living.contains(id));
        let (before, result, after) = (self.steadiest(), reap(), self.steadiest());
        let added = before.zip(after).map(|(before, after)| {
            let by_threads = minus(after.threads_after, before.threads_before);
            minus(minus(after.whole, before.whole), by_threads)
        });
        (result, added)
    }

    fn steadiest(&mut self) -> Option<Snapshot> {
        let mut attempts = Vec::new();
        let moved = |taken: &Snapshot| -> u64 {
            minus(taken.threads_after, taken.threads_before).iter().sum()
        };
        while attempts.len() < MOST_ATTEMPTS && attempts.last().is_none_or(|last| moved(last) > 0) {
            let threads_before = self.read_threads();
            let text = self.whole.text().ok()?;
            let whole = minus(process::io_bytes(&text)?, [self.own_bytes, 0]);
            self.own_bytes += text.len() as u64;
            attempts.push(Snapshot { whole, threads_before, threads_after: self.read_threads() });
        }
        attempts.into_iter().min_by_key(moved)
    }

    /// A thread that has ended keeps its latest counts, since they stay in perfrig's.
    fn read_threads(&mut self) -> Bytes {
        let own = rustix::thread::gettid().as_raw_pid() as u32;
        for id in process::threads(std::process::id()).into_iter().filter(|id| *id != own) {
            let thread = self.threads.entry(id).or_insert_with(|| Thread {
                file: KernelFile::new(format!("/proc/self/task/{id}/io")),
                latest: [0; 2],
            });
            if let Ok(text) = thread.file.text() {
                self.own_bytes += text.len() as u64;
                thread.latest = process::io_bytes(&text).unwrap_or(thread.latest);
            }
        }
        self.threads.values().map(|thread| thread.latest).fold([0; 2], plus)
    }
}
