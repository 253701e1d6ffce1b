//! The C library. Nothing here takes memory from `malloc`, which the program may have instrumented.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

pub const PROT_READ: c_int = 1;
pub const PROT_WRITE: c_int = 2;
const MAP_SHARED: c_int = 1;
const MAP_PRIVATE_ANONYMOUS: c_int = 0x22;
const MADV_WIPEONFORK: c_int = 18;
/// `O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC`. A pipe that we also read raises no SIGPIPE.
const OPEN_FLAGS: c_int = 0o2 | 0o400 | 0o4000 | 0o2000000;
const AT_PAGESZ: u64 = 6;
const SS_ONSTACK: u64 = 1;
const PTHREAD_CANCEL_DISABLE: c_int = 1;

pub type Handler = extern "C" fn();

#[link(name = "c")]
#[link(name = "dl")]
#[link(name = "pthread")]
unsafe extern "C" {
    #[cfg(not(test))]
    pub safe fn abort() -> !;
    pub safe fn getpid() -> c_int;
    pub safe fn getauxval(entry: u64) -> u64;
    pub safe fn usleep(microseconds: u32) -> c_int;
    pub safe fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> c_int;
    pub safe fn pthread_key_create(key: &mut u32, at_thread_exit: extern "C" fn(u64)) -> c_int;
    pub safe fn pthread_setspecific(key: u32, value: u64) -> c_int;
    pub safe fn dlerror() -> *const c_char;
    pub safe fn pthread_getspecific(key: u32) -> u64;
    pub fn mprotect(address: u64, length: u64, access: c_int) -> c_int;
    safe fn pthread_setcancelstate(state: c_int, earlier: &mut c_int) -> c_int;
    safe fn sched_yield() -> c_int;
    safe fn __errno_location() -> *mut c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    fn open(path: *const u8, flags: c_int, ...) -> c_int;
    fn close(file: c_int) -> c_int;
    fn pread(file: c_int, buffer: *mut u64, length: usize, offset: u64) -> isize;
    fn write(file: c_int, buffer: *const u32, length: usize) -> isize;
    fn mmap(
        at: *mut c_void,
        length: u64,
        access: c_int,
        flags: c_int,
        file: c_int,
        offset: u64,
    ) -> *mut u8;
    fn munmap(address: *mut u8, length: u64) -> c_int;
    fn madvise(address: *mut u8, length: u64, advice: c_int) -> c_int;
    fn sigaltstack(new: *const [u64; 3], old: *mut [u64; 3]) -> c_int;
}

/// Keeps the program from noticing system calls: through errno, or by being cancelled in one.
pub fn unnoticed<T>(work: impl FnOnce() -> T) -> T {
    let mut cancel_state = 0;
    let errno = errno();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancel_state);
    let result = work();
    pthread_setcancelstate(cancel_state, &mut cancel_state);
    // SAFETY: the C library gives the address of this thread's errno.
    unsafe { __errno_location().write(errno) };
    result
}

pub fn errno() -> c_int {
    // SAFETY: the C library gives the address of this thread's errno.
    unsafe { __errno_location().read() }
}

/// Use it at once: the program may change its environment.
pub fn variable(name: &CStr) -> Option<&'static [u8]> {
    // SAFETY: `getenv` gives null or a C string.
    unsafe { getenv(name.as_ptr()).as_ref().map(|text| CStr::from_ptr(text).to_bytes()) }
}

pub fn page_size() -> u64 {
    getauxval(AT_PAGESZ)
}

/// The signal stack, if this thread is running on it.
pub fn signal_stack_in_use() -> Option<core::ops::Range<u64>> {
    let mut stack = [0; 3];
    // SAFETY: a `stack_t` is an address, flags padded to a word, and a size.
    unsafe { sigaltstack(core::ptr::null(), &mut stack) };
    let [start, flags, size] = stack;
    (flags & SS_ONSTACK != 0).then(|| start..start + size)
}

fn mapped(address: *mut u8) -> Option<NonNull<u8>> {
    NonNull::new(address).filter(|_| address as isize != -1)
}

/// Zeroed memory, which is zero again in a forked child.
pub fn map_private(length: u64) -> Option<NonNull<u8>> {
    // SAFETY: the kernel chooses a free address, and the advice concerns only that.
    unnoticed(|| unsafe {
        let access = PROT_READ | PROT_WRITE;
        let memory = mapped(mmap(null_mut(), length, access, MAP_PRIVATE_ANONYMOUS, -1, 0))?;
        madvise(memory.as_ptr(), length, MADV_WIPEONFORK);
        Some(memory)
    })
}

/// # Safety
/// Nothing may use the memory any more.
pub unsafe fn unmap(address: *mut u8, length: u64) {
    // SAFETY: the caller's promise.
    unsafe { munmap(address, length) };
}

/// Open only for a moment, since programs close and reuse descriptors as they please.
pub struct File(c_int);

impl File {
    pub fn open(path: &CStr) -> Option<Self> {
        // SAFETY: the path is a C string.
        unsafe { Self::own(open(path.as_ptr().cast(), OPEN_FLAGS)) }
    }

    /// # Safety
    /// It is negative, or a descriptor that nobody else will close.
    pub unsafe fn own(file: c_int) -> Option<Self> {
        (file >= 0).then(|| Self(file))
    }

    pub fn number(&self) -> c_int {
        self.0
    }

    pub fn first_word(&self) -> Option<u64> {
        let mut word = 0;
        // SAFETY: the buffer has 8 bytes.
        (unsafe { pread(self.0, &mut word, 8, 0) } == 8).then_some(word)
    }

    pub fn send(&self, number: u32) -> bool {
        // SAFETY: the buffer has 4 bytes.
        unsafe { write(self.0, &number, 4) == 4 }
    }

    pub fn map(&self, offset: u64, length: u64) -> Option<NonNull<u8>> {
        let access = PROT_READ | PROT_WRITE;
        // SAFETY: the kernel chooses a free address.
        mapped(unsafe { mmap(null_mut(), length, access, MAP_SHARED, self.0, offset) })
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { close(self.0) };
    }
}

pub struct Lock(AtomicBool);

impl Lock {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// Gives up after a while: the holder may be the code that a signal handler has interrupted,
    /// or a thread that a fork has left behind.
    pub fn acquire(&self) -> bool {
        (0..1_000_000).any(|_| {
            let taken = !self.0.swap(true, Acquire);
            if !taken {
                sched_yield();
            }
            taken
        })
    }

    pub fn release(&self) {
        self.0.store(false, Release);
    }

    pub fn with<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let result = self.acquire().then(work)?;
        self.release();
        Some(result)
    }
}

/// The C library has `gettid` only from version 2.30.
pub fn thread_id() -> u64 {
    unsafe extern "C" {
        fn syscall(number: i64, ...) -> i64;
    }
    const GETTID: i64 = if cfg!(target_arch = "x86_64") {
        186
    } else if cfg!(target_arch = "aarch64") {
        178
    } else {
        207
    };
    // SAFETY: this call takes no argument, and cannot fail.
    unsafe { syscall(GETTID) as u64 }
}
