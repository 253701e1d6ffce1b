//! The C library's heap, which hooks must not use.
#![allow(unsafe_code)]

// Whoever may call MPI may call these.
unsafe extern "C" {
    pub safe fn malloc(size: usize) -> *mut u64;
    pub fn free(memory: *mut u64);
}
