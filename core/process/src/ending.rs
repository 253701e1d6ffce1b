//! What a signal that ended the program means for perfrig's own end. A shell leaves a loop on
//! Ctrl-C only if its child died of SIGINT, and `$?` is the same either way.
//!
//! Signals belong to the whole process, and so does this record of them.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

/// Bit `n - 1` is set if signal `n` has ended a program. SIGINT also counts if it came while none ran.
static FATAL: AtomicU64 = AtomicU64::new(0);
static DUMPED_CORE: AtomicU64 = AtomicU64::new(0);
static GOT_SIGINT: AtomicBool = AtomicBool::new(false);
/// Whether perfrig may have given up its work for it.
static HEEDED_SIGINT: AtomicBool = AtomicBool::new(false);

const SIGINT: u8 = libc::SIGINT as u8;

fn bit(signal: u8) -> u64 {
    signal.checked_sub(1).and_then(|place| 1u64.checked_shl(place.into())).unwrap_or(0)
}

/// Async-signal-safe.
pub(super) fn note_fatal(signal: u8, dumped_core: bool) {
    FATAL.fetch_or(bit(signal), SeqCst);
    DUMPED_CORE.fetch_or(if dumped_core { bit(signal) } else { 0 }, SeqCst);
}

pub(super) fn note_heeded(signal: u8) {
    HEEDED_SIGINT.fetch_or(signal == SIGINT, SeqCst);
}

/// perfrig itself has got SIGINT. Async-signal-safe.
pub(super) fn note_sigint() {
    GOT_SIGINT.store(true, SeqCst);
}

/// Ranks were killed. A launcher does that on Ctrl-C, and then exits with a status of its own.
pub fn note_killed_ranks() {
    if GOT_SIGINT.load(SeqCst) {
        note_fatal(SIGINT, false);
    }
}

fn was_fatal(signal: u8) -> bool {
    FATAL.load(SeqCst) & bit(signal) != 0
}

pub(super) fn is_due_to_sigint(status: u8) -> bool {
    // Ctrl-C counts even if an earlier pass has failed.
    let was_typed = GOT_SIGINT.load(SeqCst) && was_fatal(SIGINT);
    was_typed || status == 128 + SIGINT && (was_fatal(SIGINT) || HEEDED_SIGINT.load(SeqCst))
}

/// What a shell says of a program that a signal has ended with this status, such as
/// "Segmentation fault (core dumped)".
pub fn shell_notice(status: u8) -> Option<String> {
    let is_told = |signal: &u8| ![libc::SIGINT, libc::SIGPIPE].contains(&(*signal).into());
    let signal = status.checked_sub(128).filter(|signal| was_fatal(*signal)).filter(is_told);
    let signal = signal.filter(|_| !is_due_to_sigint(status))?;
    // SAFETY: `strsignal` gives a C string that lasts until this thread calls it again.
    let name = unsafe { CStr::from_ptr(libc::strsignal(signal.into())) }.to_string_lossy();
    let core = if DUMPED_CORE.load(SeqCst) & bit(signal) != 0 { " (core dumped)" } else { "" };
    Some(format!("{name}{core}"))
}
