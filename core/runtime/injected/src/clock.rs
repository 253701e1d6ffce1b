//! The clock, which perfrig and the program must agree on. Both sides compile this file.
#![allow(unsafe_code)]

const CLOCK_MONOTONIC_RAW: i32 = 4;

unsafe extern "C" {
    fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
}

pub fn nanoseconds() -> u64 {
    let mut time = [0; 2];
    // SAFETY: on 64-bit Linux a `timespec` is two such numbers.
    unsafe { clock_gettime(CLOCK_MONOTONIC_RAW, &mut time) };
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

#[cfg(target_arch = "x86_64")]
pub fn ticks(uses_tsc: bool) -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    if uses_tsc { unsafe { core::arch::x86_64::_rdtsc() } } else { nanoseconds() }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn ticks(_uses_tsc: bool) -> u64 {
    nanoseconds()
}
