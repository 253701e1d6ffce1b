//! The requests whose ends are still to be seen.
//!
//! MPI may give a finished request's handle to another thread before its waiter gets here. So a
//! handle can be listed twice, and a waiter takes the oldest entry from before its call.
#![allow(unsafe_code)]

use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use super::heap::{free, malloc};
use super::library::is_unshared;
use super::pending::Pending;
use crate::layout::Word;
use crate::sys::Lock;

struct Entry {
    request: u64,
    serial: u64,
    pending: Pending,
    next: AtomicPtr<Entry>,
}

const BUCKETS: usize = 4093;
static TABLE: [AtomicPtr<Entry>; BUCKETS] = [const { AtomicPtr::new(null_mut()) }; BUCKETS];
/// Each bucket's last link, if it is known. Sends that end at once may all have one handle.
static ENDS: [AtomicPtr<AtomicPtr<Entry>>; BUCKETS] =
    [const { AtomicPtr::new(null_mut()) }; BUCKETS];
static SERIAL: Word = Word::zero();
static LISTED: Word = Word::zero();
static LOCK: Lock = Lock::new();

pub fn serial() -> u64 {
    SERIAL.get()
}

pub fn any_listed() -> bool {
    LISTED.get() > 0
}

/// Gives `work` the link to the first entry that fits, or else the bucket's last, null, link. With
/// `wants_end` it may begin near that.
fn at<T>(
    request: u64,
    wants_end: bool,
    fits: impl Fn(&Entry) -> bool,
    work: impl FnOnce(&AtomicPtr<Entry>) -> T,
) -> Option<T> {
    let search = || {
        let end = ENDS[request as usize % BUCKETS].load(Relaxed);
        // SAFETY: `find` replaces it before it frees the entry that it is in.
        let end = unsafe { end.as_ref() }.filter(|_| wants_end);
        let mut link = end.unwrap_or(&TABLE[request as usize % BUCKETS]);
        // SAFETY: entries stay valid while they are linked, and no other thread is here.
        while let Some(entry) = unsafe { link.load(Relaxed).as_ref() } {
            if entry.request == request && fits(entry) {
                break;
            }
            link = &entry.next;
        }
        work(link)
    };
    if is_unshared() { Some(search()) } else { LOCK.with(search) }
}

pub fn add(request: u64, pending: Pending) -> Option<()> {
    let memory = core::ptr::NonNull::new(malloc(size_of::<Entry>()))?.cast::<Entry>();
    at(
        request,
        true,
        |_| false,
        |end| {
            ENDS[request as usize % BUCKETS].store(core::ptr::from_ref(end).cast_mut(), Relaxed);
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

/// Gives a request that existed at `serial` to `change`, and forgets it if that says so. The result
/// is the request as it was.
fn find(request: u64, serial: u64, change: impl FnOnce(&mut Pending) -> bool) -> Option<Pending> {
    at(
        request,
        false,
        |entry| entry.serial <= serial,
        // SAFETY: no other thread is here, and the entry came from `malloc` and is unlinked before it is freed.
        |link| unsafe {
            let entry = link.load(Relaxed);
            let before = entry.as_ref()?.pending;
            if change(&mut (*entry).pending) {
                link.store((*entry).next.load(Relaxed), Relaxed);
                let end = &ENDS[request as usize % BUCKETS];
                if core::ptr::eq(end.load(Relaxed), &(*entry).next) {
                    end.store(core::ptr::from_ref(link).cast_mut(), Relaxed);
                }
                LISTED.set(LISTED.get() - 1);
                free(entry.cast());
            }
            Some(before)
        },
    )?
}

pub fn remove(request: u64, serial: u64) -> Option<Pending> {
    find(request, serial, |_| true)
}

/// For a request that has just ended.
pub fn finish(request: u64, serial: u64) -> Option<Pending> {
    find(request, serial, |pending| {
        pending.is_active = false;
        !pending.is_persistent
    })
}

/// Changes a persistent request. The lock is not held meanwhile, since `change` may call MPI.
pub fn restart<T>(request: u64, change: impl FnOnce(&mut Pending) -> T) -> Option<T> {
    let mut changed = find(request, u64::MAX, |_| false)?;
    let result = change(&mut changed);
    find(request, u64::MAX, |pending| {
        *pending = changed;
        false
    });
    Some(result)
}
