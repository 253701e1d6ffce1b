//! What each thread keeps for itself.
#![allow(unsafe_code)]

use super::memory::{header, new_lane};
use crate::layout::{Byte, Half, Link, Word};
use crate::site_layout::{Lane, Site};
use crate::sys::{self, Lock};

pub const BUCKETS: usize = 1024;

static KEY: Half = Half::zero();
static ENDED: Link<Local> = Link::none();
static ENDED_LOCK: Lock = Lock::new();

/// A thread's part in OpenMP.
#[repr(C)]
pub struct Member {
    /// Whether it is in a parallel region, and in how many further ones inside that.
    pub is_inside: Byte,
    pub nested: Word,
    /// The address of its team, while that is looked at closely, or 0.
    pub team: Word,
    pub number: Word,
    /// When it last began to work, and how many barriers it has passed.
    pub resumed: Word,
    pub barriers: Word,
    /// For locks and for scheduling: the calls still to let pass, how many the next timed one
    /// stands for, when the last was, and how many there have been.
    pub brief: [[Word; 4]; 2],
    /// When those last asked the kernel about this thread, or 0, and what they were told.
    pub asked: Word,
    pub usage: [Word; 3],
    /// Its recent nanoseconds on a CPU, and those in which it wanted one.
    pub on_cpu: Word,
    pub awake: Word,
    /// Room for the team that it starts, on a cache line of its own.
    pub own_team: TeamRoom,
}

#[repr(C, align(128))]
pub struct TeamRoom(pub [Word; 32]);

#[repr(C)]
pub struct Local {
    lane: Link<Lane>,
    has_no_lane: Byte,
    next_ended: Link<Local>,
    /// The stack pointer of the MPI call that is under way, or 0.
    pub in_mpi: Word,
    /// The site of the call of CUDA that is under way.
    pub in_gpu: Link<Site>,
    /// When it last left a call in which it can have waited for another rank.
    pub met: Word,
    /// Those that it has written. perfrig is told of them at the end of a call.
    pub events: Word,
    pub last_site: Link<Site>,
    pub site_count: Word,
    pub member: Member,
    pub buckets: [Link<Site>; BUCKETS],
}

pub fn prepare() -> Option<()> {
    /// A new thread goes on with what one that has ended has left.
    extern "C" fn thread_ends(address: u64) {
        // SAFETY: only `Local::new` sets the key, and what it makes is never freed.
        let local = unsafe { &*(address as *const Local) };
        if header().is_some() {
            ENDED_LOCK.with(|| ENDED.push(local, &local.next_ended));
        }
    }
    extern "C" fn nothing() {}
    /// What its parent's threads have kept is not a forked child's.
    extern "C" fn in_child() {
        sys::pthread_setspecific(KEY.get(), 0);
        ENDED.set(None);
        ENDED_LOCK.release();
    }
    let mut key = 0;
    (sys::pthread_key_create(&mut key, thread_ends) == 0).then(|| KEY.set(key))?;
    sys::pthread_atfork(nothing, nothing, in_child);
    Some(())
}

impl Local {
    /// `None` in a process that is not measured, or without memory.
    #[inline(always)]
    pub fn this() -> Option<&'static Self> {
        header()?;
        // SAFETY: as in `thread_ends`.
        unsafe { (sys::pthread_getspecific(KEY.get()) as *const Self).as_ref() }.or_else(Self::new)
    }

    #[cold]
    fn new() -> Option<&'static Self> {
        let reuse = || ENDED.get().inspect(|local| ENDED.set(local.next_ended.get()));
        // SAFETY: the memory is large enough, aligned and never freed, and zeros are valid.
        let map = || unsafe { Some(sys::map_private(size_of::<Self>() as u64)?.cast().as_ref()) };
        let local: &Self = ENDED_LOCK.with(reuse).flatten().or_else(map)?;
        local.lane.get().inspect(|lane| lane.tid.set(sys::thread_id() as u32));
        local.in_mpi.set(0);
        local.member.is_inside.set(0);
        local.member.nested.set(0);
        local.member.team.set(0);
        local.member.asked.set(0);
        sys::pthread_setspecific(KEY.get(), core::ptr::from_ref(local) as u64);
        Some(local)
    }

    /// Most of a team's workers never need one.
    #[inline(always)]
    pub fn lane(&self) -> Option<&'static Lane> {
        self.lane.get().or_else(|| self.first_lane())
    }

    #[cold]
    fn first_lane(&self) -> Option<&'static Lane> {
        if self.has_no_lane.get() == 0 {
            self.lane.set(new_lane());
            self.has_no_lane.set(self.lane.get().is_none().into());
        }
        self.lane.get()
    }
}
