//! A call's arguments, and the bytes that they describe.
#![allow(unsafe_code)]

use super::library::{Address, Library};

#[derive(Clone, Copy, Default)]
pub struct Bytes {
    pub sent: u64,
    pub received: u64,
}

impl Bytes {
    pub fn sent(sent: u64) -> Self {
        Self { sent, received: 0 }
    }

    pub fn received(received: u64) -> Self {
        Self { sent: 0, received }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { sent: self.sent + other.sent, received: self.received + other.received }
    }
}

pub struct Arguments<'a> {
    pub library: &'static Library,
    pub words: &'a mut [u64],
    pub large: bool,
}

impl Arguments<'_> {
    pub fn word(&self, at: usize) -> u64 {
        self.words.get(at).copied().unwrap_or(0)
    }

    pub fn last(&self) -> u64 {
        self.words.last().copied().unwrap_or(0)
    }

    pub fn count(&self, at: usize) -> u64 {
        if self.large { self.word(at) } else { (self.word(at) as i32).max(0) as u64 }
    }

    /// Of the count at `at` and the type that follows it.
    pub fn bytes(&self, at: usize) -> u64 {
        self.library.bytes(self.count(at), self.word(at + 1))
    }

    pub fn is_nobody(&self, at: usize) -> bool {
        self.word(at) as i32 == self.library.proc_null
    }

    pub fn bytes_to(&self, peer: usize) -> u64 {
        if self.is_nobody(peer) { 0 } else { self.bytes(1) }
    }

    /// From the positions of the peer, which its tag follows, and of the communicator.
    pub fn address(&self, peer: usize, communicator: usize) -> Address {
        let (tag, peer) = (self.word(peer + 1) as i32, self.word(peer) as i32);
        Address { communicator: self.word(communicator), peer, tag }
    }

    /// The request or the communicator that a call has just made.
    pub fn new_handle(&self) -> u64 {
        // SAFETY: MPI has written one there.
        unsafe { self.library.handle(self.last(), 0) }
    }
}

pub type Invoke<'a> = &'a dyn Fn(&[u64]) -> u64;

pub fn succeeded(result: u64) -> bool {
    result as i32 == 0
}
