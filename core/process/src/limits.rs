//! Living within limits that were chosen for the program.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicU8, Ordering::SeqCst};

use perfrig_machine::limits::{spare_memory, spare_tasks};
use perfrig_sdk::Exit;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::{Error, INCOMPLETE};

/// The threads' stacks take half of it.
const LEAST_MEMORY: u64 = 24 << 20;
/// A measurement takes about half of these, and the program would miss them.
const LEAST_TASKS: u64 = 16;

/// The program while it runs, and its status afterwards.
static PROGRAM: AtomicI32 = AtomicI32::new(0);
static STATUS: AtomicU8 = AtomicU8::new(0);

pub(super) fn note_start(pid: u32) {
    PROGRAM.store(pid as i32, SeqCst);
}

pub(super) fn note_end(exit: Exit) {
    STATUS.store(exit.status(), SeqCst);
    PROGRAM.store(0, SeqCst);
}

/// Call it before any thread starts. It does nothing unless memory is limited.
pub fn reduce_memory_use() {
    if spare_memory().is_none() {
        return;
    }
    // SAFETY: this is a setting of malloc, and the handler is async-signal-safe.
    unsafe {
        // Each thread would get an arena, of 64 MiB of addresses.
        libc::mallopt(libc::M_ARENA_MAX, 1);
        if libc::signal(libc::SIGABRT, on_abort as *const () as usize) == libc::SIG_IGN {
            libc::signal(libc::SIGABRT, libc::SIG_IGN);
        }
    }
}

/// Fails if the limits have no room for a measurement beside the program.
pub fn check_limits() -> Result<(), Error> {
    if let Some(spare) = spare_memory().filter(|spare| *spare < LEAST_MEMORY) {
        let missing = (LEAST_MEMORY - spare).div_ceil(1024);
        return Err(Error::LowLimit { flags: "-v or -d", missing });
    }
    match spare_tasks().filter(|spare| *spare < LEAST_TASKS) {
        Some(spare) => Err(Error::LowLimit { flags: "-u", missing: LEAST_TASKS - spare }),
        None => Ok(()),
    }
}

/// Rust aborts when memory runs out. A launcher or a script would take that for the program's end.
extern "C" fn on_abort(_: c_int) {
    const NOTICE: &[u8] = b"perfrig: out of memory; raise ulimit -v or -d. The program is not \
        affected, and 'perfrig report DIR' shows what was recorded\n";
    let _ = rustix::io::write(rustix::stdio::stderr(), NOTICE);
    let flags = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    let wait = |pid| rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), flags)).ok().flatten();
    let ended = Pid::from_raw(PROGRAM.load(SeqCst)).and_then(wait);
    let status = ended
        .and_then(|end| end.exit_status().or(end.terminating_signal().map(|signal| 128 + signal)));
    let status = status.unwrap_or(STATUS.load(SeqCst).into());
    // SAFETY: this ends the process without running any more of its code.
    unsafe { libc::_exit(if status == 0 { INCOMPLETE.into() } else { status }) }
}
