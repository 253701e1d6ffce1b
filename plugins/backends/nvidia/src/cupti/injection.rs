//! Has CUDA's driver load perfrig's library into the program, and reads what that writes.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use perfrig_sdk::{Context, Result};
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};

use super::{Cupti, trouble};

static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/inject.so"));
const HOOK: &str = "CUDA_INJECTION64_PATH";
const PIECE: usize = 1 << 20;

/// All three files are in memory, so they need no disk and are there on every node.
pub struct Injection {
    _library: File,
    orders: File,
    log: File,
    read: u64,
    /// The start of a line whose end has yet to be read.
    rest: Vec<u8>,
}

/// By this path the program reaches the file without inheriting it.
fn link(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

impl Injection {
    pub fn prepare(context: &mut Context) -> Result<Self> {
        if std::env::var_os(HOOK).is_some_and(|it| !it.is_empty()) {
            return Err(trouble::another_profiler(&format!("{HOOK} is set")));
        }
        let file = || memfd_create("perfrig", MemfdFlags::CLOEXEC).map(File::from);
        let (mut library, orders, log) = (file()?, file()?, file()?);
        library.write_all(LIBRARY)?;
        context.set_env(HOOK, link(&library));
        context.set_env("PERFRIG_NVIDIA_ORDERS", link(&orders));
        Ok(Self { _library: library, orders, log, read: 0, rest: Vec::new() })
    }

    /// Without metrics, kernels and copies are timed. No devices means all.
    pub fn order(&mut self, cupti: &Cupti, metrics: &[&str], devices: &[u32]) -> Result<()> {
        let devices: Vec<_> = devices.iter().map(u32::to_string).collect();
        let lines = [link(&self.log), cupti.0.clone(), metrics.join(","), devices.join(",")];
        Ok(writeln!(self.orders, "{}", lines.join("\n"))?)
    }

    /// Gives the lines that are new, and frees their memory.
    pub fn drain(&mut self, mut each: impl FnMut(&str)) {
        let end = self.log.metadata().map_or(0, |it| it.len());
        while self.read < end {
            let kept = self.rest.len();
            self.rest.resize(kept + PIECE.min((end - self.read) as usize), 0);
            let count = self.log.read_at(&mut self.rest[kept..], self.read).unwrap_or(0);
            self.rest.truncate(kept + count);
            if count == 0 {
                break;
            }
            self.read += count as u64;
            let whole = self.rest.iter().rposition(|it| *it == b'\n').map_or(0, |it| it + 1);
            String::from_utf8_lossy(self.rest.drain(..whole).as_slice())
                .lines()
                .for_each(&mut each);
        }
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(&self.log, flags, 0, self.read);
    }
}
