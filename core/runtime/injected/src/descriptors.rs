//! Keeps the runtime's descriptors out of the program's way. Markers do the same, in C.
#![allow(unsafe_code)]

use core::ffi::{c_int, c_void};

const FCNTL: i64 = if cfg!(target_arch = "x86_64") {
    72
} else if cfg!(target_arch = "aarch64") {
    25
} else {
    55
};
const F_DUPFD_CLOEXEC: i64 = 1030;
const RLIMIT_NOFILE: c_int = 7;
const SIG_SETMASK: c_int = 2;
/// `CLONE_VM | CLONE_FILES | CLONE_VFORK`, and no signal at its end.
const SHARING_FILES: c_int = 0x100 | 0x400 | 0x4000;
const WAIT_FOR_CLONES: c_int = c_int::MIN;
/// Above the descriptors that a program expects to get, and within the usual limit.
const FIRST: c_int = 700;

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Limit {
    soft: u64,
    hard: u64,
}

type Signals = [u64; 16];

unsafe extern "C" {
    safe fn getrlimit(resource: c_int, limit: &mut Limit) -> c_int;
    safe fn setrlimit(resource: c_int, limit: &Limit) -> c_int;
    safe fn pthread_sigmask(how: c_int, new: &Signals, old: Option<&mut Signals>) -> c_int;
    safe fn waitpid(pid: c_int, status: Option<&mut c_int>, flags: c_int) -> c_int;
    fn syscall(number: i64, ...) -> i64;
    fn clone(
        work: extern "C" fn(&mut Request) -> c_int,
        stack: *mut c_void,
        flags: c_int,
        request: &mut Request,
        ...
    ) -> c_int;
}

#[repr(C)]
struct Request {
    file: c_int,
    limit: Limit,
    /// Negative if there is none.
    copy: c_int,
}

/// A preloaded library may wrap `fcntl`, and need more stack than the cloned process has.
fn copy_from(file: c_int, first: c_int) -> Option<c_int> {
    // SAFETY: this only copies a descriptor.
    let copy = unsafe { syscall(FCNTL, i64::from(file), F_DUPFD_CLOEXEC, i64::from(first)) };
    (copy >= 0).then_some(copy as c_int)
}

extern "C" fn copy_with_hard_limit(request: &mut Request) -> c_int {
    setrlimit(RLIMIT_NOFILE, &Limit { soft: request.limit.hard, ..request.limit });
    request.copy = copy_from(request.file, request.limit.soft as c_int).unwrap_or(-1);
    0
}

/// A process that shares the descriptors has limits of its own, so the program's never change.
#[inline(never)]
fn copy_past_soft_limit(file: c_int, limit: Limit) -> Option<c_int> {
    let mut request = Request { file, limit, copy: -1 };
    let (mut stack, mut mask) = ([0u128; 256], [0; 16]);
    // The program's handlers must not run in it.
    pthread_sigmask(SIG_SETMASK, &[u64::MAX; 16], Some(&mut mask));
    let top = stack.as_mut_ptr_range().end.cast();
    // SAFETY: this thread is stopped until the process has ended, which makes two system calls.
    let pid = unsafe { clone(copy_with_hard_limit, top, SHARING_FILES, &mut request) };
    if pid > 0 {
        waitpid(pid, None, WAIT_FOR_CLONES);
    }
    pthread_sigmask(SIG_SETMASK, &mask, None);
    Some(request.copy).filter(|copy| *copy >= 0)
}

/// A copy under a high number. Lower ones come last, and the lowest quarter stays the program's.
pub fn copy_out_of_the_way(file: c_int) -> Option<c_int> {
    copy_from(file, FIRST).or_else(|| {
        let mut limit = Limit::default();
        getrlimit(RLIMIT_NOFILE, &mut limit);
        let past_limit = (limit.soft < limit.hard).then(|| copy_past_soft_limit(file, limit));
        let lower = |quarters| copy_from(file, limit.soft.min(1024) as c_int * quarters / 4);
        past_limit.flatten().or_else(|| lower(2)).or_else(|| lower(1))
    })
}
