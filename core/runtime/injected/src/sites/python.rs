//! How the preloaded library tells where a thread is in a Python program.
#![allow(unsafe_code)]

use crate::layout::Link;

/// `struct python` in `preload/timers/parallel.c`.
#[repr(C)]
pub struct Python {
    /// A hash of the calling thread's Python frames and lines.
    pub position: extern "C" fn() -> u64,
    /// Writes those frames. Gives their length plus one, or 0.
    pub copy: unsafe extern "C" fn(to: *mut u8) -> usize,
}

pub static PYTHON: Link<Python> = Link::none();
