//! Has CUDA's driver load perfrig's library into the program, and reads what that writes.

use std::io::Write;
use std::os::unix::fs::FileExt;

use perfrig_runtime::MemoryFile;
use perfrig_sdk::{Context, Error, Result};
use rustix::fs::{FallocateFlags, fallocate};

use super::{Cupti, failure};

static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/inject.so"));
const HOOK: &str = "CUDA_INJECTION64_PATH";
const NVTX_HOOK: &str = "NVTX_INJECTION64_PATH";
const PIECE: usize = 1 << 20;

pub struct Injection {
    library: MemoryFile,
    orders: MemoryFile,
    log: MemoryFile,
    read: u64,
    /// The start of a line whose end has yet to be read.
    rest: Vec<u8>,
}

impl Injection {
    pub fn prepare(context: &mut Context) -> Result<Self> {
        if !context.measures_whole_run() {
            return Err(Error::unavailable(
                "kernels can be followed only over a whole run",
                "leave out --pid, --delay and --for",
            ));
        }
        if std::env::var_os(HOOK).is_some_and(|hook| !hook.is_empty()) {
            return Err(failure::another_profiler(&format!("{HOOK} is set")));
        }
        let library = MemoryFile::with_library(LIBRARY)?;
        let (orders, log) = (MemoryFile::new("perfrig")?, MemoryFile::new("perfrig")?);
        context.set_env(HOOK, library.path());
        context.set_env("PERFRIG_NVIDIA_ORDERS", orders.path());
        Ok(Self { library, orders, log, read: 0, rest: Vec::new() })
    }

    /// Unless another tool does.
    pub fn serve_nvtx(&self, context: &mut Context) {
        if std::env::var_os(NVTX_HOOK).is_none() {
            context.set_env(NVTX_HOOK, self.library.path());
        }
    }

    /// Without metrics, kernels and copies are timed. No devices means all.
    pub fn order(&mut self, cupti: &Cupti, metrics: &[&str], devices: &[u32]) -> Result<()> {
        let devices: Vec<_> = devices.iter().map(u32::to_string).collect();
        let lines = [self.log.path(), cupti.0.clone(), metrics.join(","), devices.join(",")];
        Ok(writeln!(&*self.orders, "{}", lines.join("\n"))?)
    }

    /// Gives the lines that are new, and frees their memory.
    pub fn drain(&mut self, mut each: impl FnMut(&str)) {
        let end = self.log.metadata().map_or(0, |log| log.len());
        while self.read < end {
            let kept = self.rest.len();
            self.rest.resize(kept + PIECE.min((end - self.read) as usize), 0);
            let count = self.log.read_at(&mut self.rest[kept..], self.read).unwrap_or(0);
            self.rest.truncate(kept + count);
            if count == 0 {
                break;
            }
            self.read += count as u64;
            let whole = self.rest.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            String::from_utf8_lossy(self.rest.drain(..whole).as_slice())
                .lines()
                .for_each(&mut each);
        }
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(&*self.log, flags, 0, self.read);
    }
}
