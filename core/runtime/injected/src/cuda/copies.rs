//! Between which kinds of memory a copy goes.
#![allow(unsafe_code)]

use super::driver::memory_type;
use super::record::Work;
use crate::site_layout::gpu_call::*;

/// As in `CUmemorytype`.
const HOST: u32 = 1;
const UNIFIED: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Gpu,
    Pinned,
    Pageable,
}

impl Memory {
    pub fn at(address: u64) -> Self {
        match memory_type(address) {
            Some(0) => Self::Pageable,
            Some(HOST) => Self::Pinned,
            _ => Self::Gpu,
        }
    }

    pub fn of_host(address: u64) -> Self {
        if Self::at(address) == Self::Pageable { Self::Pageable } else { Self::Pinned }
    }
}

/// Without a `stream` it blocks. So does a copy of pageable memory, which the calling thread moves.
pub fn copy(from: Memory, to: Memory, bytes: u64, stream: Option<u64>) -> Work {
    let (text, is_pageable) = match (from, to) {
        (Memory::Pinned, Memory::Gpu) => (TO_GPU, false),
        (Memory::Pageable, Memory::Gpu) => (PAGEABLE_TO_GPU, true),
        (Memory::Gpu, Memory::Pinned) => (TO_HOST, false),
        (Memory::Gpu, Memory::Pageable) => (PAGEABLE_TO_HOST, true),
        _ => return Work { bytes, ..Work::new(OTHER_COPY, stream) },
    };
    let blocks = is_pageable || stream.is_none();
    Work { bytes, blocks, waits: blocks && from == Memory::Gpu, ..Work::new(text, stream) }
}

/// Where a description has each side's type, and its first size, in words; and how many sizes.
pub struct Shape([usize; 2], usize, usize);
/// `CUDA_MEMCPY2D`.
pub const FLAT: Shape = Shape([2, 9], 14, 2);
/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
pub const SOLID: Shape = Shape([4, 15], 22, 3);

/// # Safety
/// `description` is null, or has that shape.
pub unsafe fn described(description: u64, shape: Shape, stream: Option<u64>) -> Work {
    if description == 0 {
        return Work::new(OTHER_COPY, stream);
    }
    // SAFETY: the caller's promise.
    let word = |at: usize| unsafe { (description as *const u64).add(at).read() };
    let Shape(sides, first, count) = shape;
    let [from, to] = sides.map(|at| match word(at) as u32 {
        HOST => Memory::of_host(word(at + 1)),
        UNIFIED => Memory::at(word(at + 2)),
        _ => Memory::Gpu,
    });
    copy(from, to, (first..first + count).map(word).fold(1, u64::wrapping_mul), stream)
}

/// The first copy stands for all.
///
/// # Safety
/// Each list is null, or has `count` words.
pub unsafe fn batch([to, from, sizes]: [u64; 3], count: u64, stream: u64) -> Work {
    if [to, from, sizes, count].contains(&0) {
        return Work::new(OTHER_COPY, Some(stream));
    }
    // SAFETY: the caller's promise.
    let word = |list: u64, at: u64| unsafe { (list as *const u64).add(at as usize).read() };
    let bytes = (0..count).map(|at| word(sizes, at)).fold(0, u64::wrapping_add);
    copy(Memory::at(word(from, 0)), Memory::at(word(to, 0)), bytes, Some(stream))
}
