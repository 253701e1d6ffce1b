//! Memory that other processes change, as atomic words.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{SealFlags, fcntl_add_seals};

/// A program may write any value into any of them.
pub struct Words(MmapRaw);

impl Words {
    /// Maps a part of a memory file, whose size nobody can change afterwards. It starts at a page.
    pub(super) fn map(file: &File, offset: u64, count: usize) -> io::Result<Self> {
        fcntl_add_seals(file, SealFlags::SHRINK | SealFlags::GROW)?;
        let bytes = (count * 8).min(file.metadata()?.len().saturating_sub(offset) as usize);
        MmapOptions::new().offset(offset).len(bytes).map_raw(file).map(Self)
    }
}

impl Deref for Words {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned, lives as long as `self` and lies in a file that cannot
        // shrink. Atomic words may hold any value, and change at any time.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}
