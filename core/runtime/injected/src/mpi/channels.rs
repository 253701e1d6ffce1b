//! Numbers messages and collectives, and chooses those to log. All sides choose alike, since they
//! go by the same numbers.
#![allow(unsafe_code)]

use core::iter::successors;
use core::sync::atomic::Ordering::{Relaxed, Release};

use super::library::is_unshared;
use crate::layout::{Link, Word};
use crate::site_layout::{Channel, FIRST_RECORD, PROCESS_BYTES};
use crate::sites::{header, mix, process};
use crate::sys::Lock;

const BUCKETS: usize = 8192;
const CAPACITY: u64 = (PROCESS_BYTES - FIRST_RECORD) / size_of::<Channel>() as u64;
/// The rest is kept for the totals of further peers.
const MOST_PARTS: u64 = CAPACITY / 3;

static TABLE: [Link<Channel>; BUCKETS] = [const { Link::none() }; BUCKETS];
static ADDING: Lock = Lock::new();

/// What a channel counts.
#[derive(Clone, Copy)]
pub enum Counted {
    Sends,
    Receives,
    AllSends,
    AllReceives,
    Collectives,
    /// The communicators with the same members.
    Copies,
}

#[inline(always)]
pub fn key(counted: Counted, communicator: u64, first: u32, second: u32) -> u64 {
    mix(communicator ^ (u64::from(first) << 32 | u64::from(second) << 3 | counted as u64))
}

#[inline(always)]
pub fn find(key: u64) -> Option<&'static Channel> {
    let first = TABLE[key as usize % BUCKETS].get();
    successors(first, |channel| channel.next.get()).find(|channel| channel.key.get() == key)
}

/// The same, but it is added if it is new and there is room.
#[cold]
pub fn add(key: u64, is_whole: bool, fill: impl FnOnce(&Channel)) -> Option<&'static Channel> {
    let process = process()?;
    let create = || {
        let count = process.channels.get();
        if count >= if is_whole { CAPACITY } else { MOST_PARTS } {
            return None;
        }
        let first = (core::ptr::from_ref(process) as u64 + FIRST_RECORD) as *const Channel;
        // SAFETY: the process's area has room for that many, and zeros are valid.
        let channel = unsafe { &*first.add(count as usize) };
        channel.key.set(key);
        fill(channel);
        TABLE[key as usize % BUCKETS].push(channel, &channel.next);
        process.channels.0.store(count + 1, Release);
        Some(channel)
    };
    ADDING.with(|| find(key).or_else(create))?
}

/// Adds to a channel's count, and gives what that was.
#[inline(always)]
pub fn bump(count: &Word, amount: u64) -> u64 {
    if !is_unshared() {
        return count.0.fetch_add(amount, Relaxed);
    }
    count.add(amount);
    count.get().wrapping_sub(amount)
}

/// The next number of a channel that has no peer.
pub fn next_number(key: u64) -> Option<u64> {
    Some(bump(&find(key).or_else(|| add(key, false, |_| {}))?.count, 1))
}

/// If the one that is known by `name` is logged, n such that it stands for 2^n. `count` says how
/// many of its kind there have been.
#[inline(always)]
pub fn stride(name: u64, count: u64) -> Option<u8> {
    let bits = u64::from(u64::BITS - count.leading_zeros());
    let stride = bits.saturating_sub(header()?.exact_bits.get()).min(63);
    (stride == 0 || mix(name.wrapping_add(1)) & ((1 << stride) - 1) == 0).then_some(stride as u8)
}
