//! The requests whose bytes are counted later.
//!
//! MPI may give a finished request's handle to another thread before its waiter gets here. So a
//! handle can be listed twice, and a waiter takes the oldest entry from before its call.
#![allow(unsafe_code)]

use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use crate::layout::Word;
use crate::sys::Lock;

#[derive(Clone, Copy, PartialEq)]
pub enum Pending {
    Receive,
    /// Persistent.
    Receives,
    Sends(u64),
}

struct Entry {
    request: u64,
    serial: u64,
    pending: Pending,
    next: AtomicPtr<Entry>,
}

const BUCKETS: usize = 4093;
static TABLE: [AtomicPtr<Entry>; BUCKETS] = [const { AtomicPtr::new(null_mut()) }; BUCKETS];
static SERIAL: Word = Word::zero();
static LISTED: Word = Word::zero();
static LOCK: Lock = Lock::new();

// Whoever may call MPI may call these.
unsafe extern "C" {
    pub safe fn malloc(size: usize) -> *mut u64;
    pub fn free(memory: *mut u64);
}

pub fn serial() -> u64 {
    SERIAL.get()
}

pub fn any_listed() -> bool {
    LISTED.get() > 0
}

/// Gives `work` the link to the first entry that fits, or else the bucket's last, null, link.
fn at<T>(
    request: u64,
    fits: impl Fn(&Entry) -> bool,
    work: impl FnOnce(&AtomicPtr<Entry>) -> T,
) -> Option<T> {
    LOCK.with(|| {
        let mut link = &TABLE[request as usize % BUCKETS];
        // SAFETY: entries stay valid while they are linked, and the lock is held.
        while let Some(entry) = unsafe { link.load(Relaxed).as_ref() } {
            if entry.request == request && fits(entry) {
                break;
            }
            link = &entry.next;
        }
        work(link)
    })
}

pub fn add(request: u64, pending: Pending) -> Option<()> {
    let memory = core::ptr::NonNull::new(malloc(size_of::<Entry>()))?.cast::<Entry>();
    at(
        request,
        |_| false,
        |end| {
            SERIAL.add(1);
            LISTED.add(1);
            // SAFETY: the memory is new, and large enough.
            unsafe {
                memory.write(Entry {
                    request,
                    serial: SERIAL.get(),
                    pending,
                    next: AtomicPtr::default(),
                })
            };
            end.store(memory.as_ptr(), Relaxed);
        },
    )
}

/// Looks up a request that existed at `serial`, and forgets it if `is_over`.
fn find(request: u64, serial: u64, is_over: impl FnOnce(Pending) -> bool) -> Option<Pending> {
    at(
        request,
        |entry| entry.serial <= serial,
        // SAFETY: the lock is held, and the entry came from `malloc` and is unlinked before it is freed.
        |link| unsafe {
            let entry = link.load(Relaxed);
            let pending = entry.as_ref()?.pending;
            if is_over(pending) {
                link.store((*entry).next.load(Relaxed), Relaxed);
                LISTED.set(LISTED.get() - 1);
                free(entry.cast());
            }
            Some(pending)
        },
    )?
}

pub fn remove(request: u64, serial: u64) {
    find(request, serial, |_| true);
}

/// Whether a request that has just finished was a receive.
pub fn finish(request: u64, serial: u64) -> bool {
    matches!(
        find(request, serial, |pending| pending == Pending::Receive),
        Some(Pending::Receive | Pending::Receives)
    )
}

pub fn bytes_on_start(request: u64) -> u64 {
    match find(request, u64::MAX, |_| false) {
        Some(Pending::Sends(bytes)) => bytes,
        _ => 0,
    }
}
