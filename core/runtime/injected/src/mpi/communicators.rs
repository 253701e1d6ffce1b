//! Gives each communicator an id on which its members agree without a message: a hash of who they
//! are, and of how many with the same members there have been.
#![allow(unsafe_code)]

use core::iter::successors;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::channels::{self, Counted};
use super::heap::malloc;
use super::library::Library;
use crate::layout::{Byte, Half, Link, Word};
use crate::site_layout::{Event, WORLD, event_kind};
use crate::sites::{Local, mix, process};

const BUCKETS: usize = 256;
/// Of a larger communicator, only so many members are asked for, since that is slow.
const MOST_HASHED: usize = 32;

/// It is never freed, and serves the next communicator with the same handle.
#[repr(C)]
pub struct Communicator {
    handle: Word,
    next: Link<Communicator>,
    is_alive: Byte,
    pub is_inter: Byte,
    pub rank: Half,
    pub size: Half,
    pub id: Word,
}

static TABLE: [Link<Communicator>; BUCKETS] = [const { Link::none() }; BUCKETS];

fn bucket(handle: u64) -> &'static Link<Communicator> {
    &TABLE[(handle ^ handle >> 9) as usize % BUCKETS]
}

fn record(handle: u64) -> Option<&'static Communicator> {
    successors(bucket(handle).get(), |it| it.next.get()).find(|it| it.handle.get() == handle)
}

/// One that has not been freed.
#[inline(always)]
pub fn known(library: &Library, handle: u64) -> Option<&'static Communicator> {
    record(library.narrowed(handle)).filter(|it| it.is_alive.0.load(Acquire) != 0)
}

/// For a handle that MPI has just accepted.
#[inline(always)]
pub fn find(library: &Library, handle: u64, local: &Local) -> Option<&'static Communicator> {
    known(library, handle).or_else(|| add(library, handle, local))
}

pub fn forget(library: &Library, handle: u64) {
    known(library, handle).inspect(|it| it.is_alive.set(0));
}

fn hash_of_members(library: &Library, handle: u64, is_remote: bool) -> u64 {
    let size = if is_remote { library.peers(handle) } else { library.size(handle) };
    let count = size.min(MOST_HASHED as u64);
    let spread =
        |at: usize| (at as u64 * size.saturating_sub(1)).checked_div(count.wrapping_sub(1));
    let ranks: [i32; MOST_HASHED] = core::array::from_fn(|at| spread(at).unwrap_or(0) as i32);
    let mut in_world = [0; MOST_HASHED];
    let asked = ranks.get(..count as usize).unwrap_or_default();
    library.translate(handle, is_remote, asked, &mut in_world);
    in_world.iter().fold(size, |hash, rank| mix(hash).wrapping_add(*rank as u64))
}

#[cold]
pub fn add(library: &Library, handle: u64, local: &Local) -> Option<&'static Communicator> {
    // Without `MPI_Init` there may be no world to ask about.
    process().filter(|process| process.ranks.get() > 0)?;
    let handle = Some(library.narrowed(handle)).filter(|it| *it != library.no_communicator())?;
    let is_inter = library.is_inter(handle);
    let id = if handle == library.world() {
        WORLD
    } else {
        let remote = if is_inter { mix(hash_of_members(library, handle, true)) } else { 0 };
        let members = mix(hash_of_members(library, handle, false)).wrapping_add(remote);
        let copy = channels::next_number(channels::key(Counted::Copies, members, 0, 0))?;
        mix(mix(members).wrapping_add(copy)) | 1
    };
    let communicator = record(handle).or_else(|| {
        let memory = core::ptr::NonNull::new(malloc(size_of::<Communicator>()))?.cast();
        // SAFETY: the memory is new, large enough and never freed, and zeros are valid.
        let new: &Communicator = unsafe {
            memory.write_bytes(0, 1);
            memory.as_ref()
        };
        new.handle.set(handle);
        bucket(handle).push(new, &new.next);
        Some(new)
    })?;
    let (rank, size) = (library.rank(handle) as u32, library.size(handle) as u32);
    communicator.id.set(id);
    communicator.is_inter.set(is_inter.into());
    communicator.rank.set(rank);
    communicator.size.set(size);
    communicator.is_alive.0.store(1, Release);
    if local.logs_all() && !is_inter {
        local.log(&Event {
            kind: event_kind::MEMBER,
            communicator: id,
            rank,
            size,
            ..Event::default()
        });
    }
    Some(communicator)
}

impl Communicator {
    /// `None` for a process outside `MPI_COMM_WORLD`.
    pub fn in_world(&self, library: &Library, peer: u32) -> Option<u32> {
        let mut found = [peer as i32];
        if self.id.get() != WORLD {
            library.translate(
                self.handle.get(),
                self.is_inter.get() != 0,
                &[peer as i32],
                &mut found,
            );
        }
        found[0].try_into().ok()
    }
}
