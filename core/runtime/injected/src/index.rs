//! Finds a thread's nodes by their parent and key. The x86 hooks search it too.
#![allow(unsafe_code)]

use core::iter::successors;
use core::ptr::{self, NonNull};

use crate::layout::{Link, Node, Word};
use crate::shared;

pub const MULTIPLIER: u64 = 0x61c8_8647;
pub const SHIFT: u32 = 26;
const FIRST_SIZE: usize = 256;

#[repr(C)]
pub struct Index {
    pub buckets: Word,
    pub mask: Word,
    count: Word,
    first_buckets: [Link<Node>; FIRST_SIZE],
}

impl Index {
    pub fn start(&'static self) {
        self.buckets.set(self.first_buckets.as_ptr() as u64);
        self.mask.set(FIRST_SIZE as u64 - 1);
    }

    fn bucket(&self, parent: Option<&Node>, key: u64) -> &Link<Node> {
        let parent = parent.map_or(0, |node| ptr::from_ref(node) as u64);
        let hash = key.wrapping_add(parent).wrapping_mul(MULTIPLIER) >> SHIFT;
        // SAFETY: there are at least `mask + 1` buckets.
        unsafe {
            &*(self.buckets.get() as *const Link<Node>).add((hash & self.mask.get()) as usize)
        }
    }

    pub fn find(&self, parent: &Node, key: u64) -> Option<&'static Node> {
        let is_child = |node: &Node| node.parent.get().is_some_and(|own| ptr::eq(own, parent));
        successors(self.bucket(Some(parent), key).get(), |node| node.next_in_bucket.get())
            .find(|node| node.key.get() == key && is_child(node))
    }

    pub fn insert(&self, node: &'static Node) {
        self.count.add(1);
        if self.count.get() * 2 > self.mask.get() {
            self.grow();
        }
        self.link(node);
    }

    fn link(&self, node: &'static Node) {
        let bucket = self.bucket(node.parent.get(), node.key.get());
        node.next_in_bucket.set(bucket.get());
        bucket.set(Some(node));
    }

    /// Without the memory, the chains just get longer.
    fn grow(&self) -> Option<()> {
        let (old, size) = (self.buckets.get() as *mut Link<Node>, self.mask.get() + 1);
        let new: NonNull<u8> = shared::new_table(4 * size * 8)?;
        self.buckets.set(new.as_ptr() as u64);
        self.mask.set(4 * size - 1);
        // SAFETY: the old table has that many buckets.
        for bucket in unsafe { core::slice::from_raw_parts(old, size as usize) } {
            let mut next = bucket.get();
            while let Some(node) = next {
                next = node.next_in_bucket.get();
                self.link(node);
            }
        }
        Some(())
    }
}
