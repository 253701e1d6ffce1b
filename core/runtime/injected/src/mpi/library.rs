//! The two binary interfaces: Open MPI's, and MPICH's, which Intel MPI, MVAPICH and Cray share.
#![allow(unsafe_code)]

use crate::layout::{Byte, Link, Word};
use crate::objects::Object;
use crate::wrapper::Real;

/// Whom a message is for, or from, in the terms of its call.
#[derive(Clone, Copy, Default)]
pub struct Address {
    pub communicator: u64,
    pub peer: i32,
    pub tag: i32,
}

pub struct Library {
    pub handle_size: u64,
    pub status_size: u64,
    pub status_ignore: u64,
    /// Where a status has its source, and then its tag.
    status_source: u64,
    pub in_place: u64,
    pub proc_null: i32,
    pub root: i32,
}

static OPEN_MPI: Library = Library {
    handle_size: 8,
    status_size: 24,
    status_ignore: 0,
    status_source: 0,
    in_place: 1,
    proc_null: -2,
    root: -4,
};
static MPICH: Library = Library {
    handle_size: 4,
    status_size: 20,
    status_ignore: 1,
    status_source: 8,
    in_place: u64::MAX,
    proc_null: -1,
    root: -3,
};
const MPICH_WORLD: u64 = 0x4400_0000;
const MPICH_NO_COMMUNICATOR: u64 = 0x0400_0000;
const MPICH_BYTE: u64 = 0x4c00_010d;
const MPICH_FAMILY: [&[u8]; 5] = [b"MPICH", b"MVAPICH", b"Intel(R) MPI", b"CRAY", b"ParaStation"];

static KNOWN: Link<Library> = Link::none();
static PREPARED: Byte = Byte::zero();
static WORLD: Word = Word::zero();
static NO_COMMUNICATOR: Word = Word::zero();
static BYTE: Word = Word::zero();
static TYPE_SIZE: Real = Real::unknown();
static ELEMENTS: Real = Real::unknown();
static CANCELLED: Real = Real::unknown();
static RANK: Real = Real::unknown();
static SIZE: Real = Real::unknown();
static REMOTE_SIZE: Real = Real::unknown();
static IS_INTER: Real = Real::unknown();
static THREAD_LEVEL: Real = Real::unknown();
static ONE_AT_A_TIME: Byte = Byte::zero();
static GROUP: Real = Real::unknown();
static REMOTE_GROUP: Real = Real::unknown();
static TRANSLATE: Real = Real::unknown();
static FREE_GROUP: Real = Real::unknown();

/// Finds out which library `caller` uses. False for one that is not known.
pub fn prepare(caller: &Object) -> bool {
    if PREPARED.get() == 0 {
        PREPARED.set(1);
        KNOWN.set(recognise(caller));
    }
    // A process may load two libraries, and then only the first is known.
    KNOWN.get().is_some() && caller.resolve(c"PMPI_Comm_rank") == Some(RANK.0.get())
}

fn recognise(caller: &Object) -> Option<&'static Library> {
    TYPE_SIZE.resolve(caller, c"PMPI_Type_size_x")?;
    ELEMENTS.resolve(caller, c"PMPI_Get_elements_x")?;
    CANCELLED.resolve(caller, c"PMPI_Test_cancelled")?;
    RANK.resolve(caller, c"PMPI_Comm_rank")?;
    SIZE.resolve(caller, c"PMPI_Comm_size")?;
    REMOTE_SIZE.resolve(caller, c"PMPI_Comm_remote_size")?;
    IS_INTER.resolve(caller, c"PMPI_Comm_test_inter")?;
    THREAD_LEVEL.resolve(caller, c"PMPI_Query_thread")?;
    GROUP.resolve(caller, c"PMPI_Comm_group")?;
    REMOTE_GROUP.resolve(caller, c"PMPI_Comm_remote_group")?;
    TRANSLATE.resolve(caller, c"PMPI_Group_translate_ranks")?;
    FREE_GROUP.resolve(caller, c"PMPI_Group_free")?;
    if let Some(world) = caller.resolve(c"ompi_mpi_comm_world") {
        WORLD.set(world);
        NO_COMMUNICATOR.set(caller.resolve(c"ompi_mpi_comm_null")?);
        BYTE.set(caller.resolve(c"ompi_mpi_byte")?);
        return Some(&OPEN_MPI);
    }
    // The standard interface of MPI 5 has other handles, whoever implements it.
    let (version, mut text, mut length) = (Real::unknown(), [0u8; 8192], 0i32);
    version.resolve(caller, c"PMPI_Get_library_version").filter(|()| !has_standard_abi(caller))?;
    // SAFETY: it may be called at any time, and no library's text is longer.
    unsafe { version.call(&[text.as_mut_ptr() as u64, (&raw mut length) as u64]) };
    WORLD.set(MPICH_WORLD);
    NO_COMMUNICATOR.set(MPICH_NO_COMMUNICATOR);
    BYTE.set(MPICH_BYTE);
    MPICH_FAMILY
        .iter()
        .any(|name| (0..256).any(|at| text[at..].starts_with(name)))
        .then_some(&MPICH)
}

fn has_standard_abi(caller: &Object) -> bool {
    let (version, mut major, mut minor) = (Real::unknown(), -1i32, -1i32);
    if version.resolve(caller, c"PMPI_Abi_get_version").is_some() {
        // SAFETY: it may be called at any time, with two integers to fill.
        unsafe { version.call(&[(&raw mut major) as u64, (&raw mut minor) as u64]) };
    }
    major > 0
}

/// Whether only one thread at a time calls MPI. Then no atomic operation is needed, which after a
/// send would wait until the message has left the core.
pub fn is_unshared() -> bool {
    ONE_AT_A_TIME.get() != 0
}

/// Asks about handles that a call has just accepted.
fn ask<T: Default>(function: &Real, first: u64, second: Option<u64>) -> T {
    let mut answer = T::default();
    let place = (&raw mut answer) as u64;
    // SAFETY: `recognise` has resolved the function, which writes one `T`.
    unsafe {
        match second {
            Some(second) => function.call(&[first, second, place]),
            None => function.call(&[first, place]),
        };
    }
    answer
}

impl Library {
    pub fn known() -> Option<&'static Self> {
        KNOWN.get()
    }

    pub fn world(&self) -> u64 {
        WORLD.get()
    }

    /// After `MPI_Init`.
    pub fn note_threading(&self) {
        const THREAD_MULTIPLE: i32 = 3;
        let mut level = THREAD_MULTIPLE;
        // SAFETY: `recognise` has resolved it, and it writes one integer.
        unsafe { THREAD_LEVEL.call(&[(&raw mut level) as u64]) };
        ONE_AT_A_TIME.set((level < THREAD_MULTIPLE).into());
    }

    /// Whether a receive has failed only for want of room, and so has taken its message.
    pub fn is_truncation(&self, result: u64) -> bool {
        if self.handle_size == 4 { result & 0x7f == 14 } else { result as i32 == 15 }
    }

    pub fn no_communicator(&self) -> u64 {
        NO_COMMUNICATOR.get()
    }

    /// The rest of the word in which a handle of 32 bits was passed may hold anything.
    pub fn narrowed(&self, handle: u64) -> u64 {
        if self.handle_size == 4 { (handle as u32).into() } else { handle }
    }

    /// Gives the ranks in `MPI_COMM_WORLD` of some of a communicator's. Others become negative.
    pub fn translate(&self, communicator: u64, is_remote: bool, ranks: &[i32], into: &mut [i32]) {
        let own: u64 = ask(if is_remote { &REMOTE_GROUP } else { &GROUP }, communicator, None);
        let mut groups = [own, ask(&GROUP, self.world(), None)];
        let (count, into) = (ranks.len().min(into.len()) as u64, into.as_mut_ptr() as u64);
        // SAFETY: both arrays have that many, and the groups are ours to free.
        unsafe {
            TRANSLATE.call(&[groups[0], count, ranks.as_ptr() as u64, groups[1], into]);
            groups.iter_mut().for_each(|group| _ = FREE_GROUP.call(&[(&raw mut *group) as u64]));
        }
    }

    /// From a status that MPI has filled in. `None` if no message has come.
    pub fn sender(&self, status: u64, communicator: u64) -> Option<Address> {
        // SAFETY: a status has two integers there.
        let [peer, tag] = unsafe { ((status + self.status_source) as *const [i32; 2]).read() };
        (peer >= 0 && tag >= 0).then_some(Address { communicator, peer, tag })
    }

    pub fn rank(&self, communicator: u64) -> i32 {
        ask(&RANK, communicator, None)
    }

    pub fn size(&self, communicator: u64) -> u64 {
        ask::<i32>(&SIZE, communicator, None) as u64
    }

    pub fn is_inter(&self, communicator: u64) -> bool {
        ask::<i32>(&IS_INTER, communicator, None) != 0
    }

    /// How many processes a collective exchanges with.
    pub fn peers(&self, communicator: u64) -> u64 {
        let function = if self.is_inter(communicator) { &REMOTE_SIZE } else { &SIZE };
        ask::<i32>(function, communicator, None) as u64
    }

    /// With a count of 0, the type need not be valid.
    pub fn bytes(&self, count: u64, datatype: u64) -> u64 {
        if count == 0 {
            0
        } else {
            count.wrapping_mul(ask::<i64>(&TYPE_SIZE, datatype, None).max(0) as u64)
        }
    }

    pub fn bytes_in_status(&self, status: u64) -> u64 {
        ask::<i64>(&ELEMENTS, status, Some(BYTE.get())).max(0) as u64
    }

    pub fn was_cancelled(&self, status: u64) -> bool {
        ask::<i32>(&CANCELLED, status, None) != 0
    }

    /// # Safety
    /// `array` has more than `position` handles.
    pub unsafe fn handle(&self, array: u64, position: u64) -> u64 {
        let address = array + position * self.handle_size;
        // SAFETY: the caller's promise.
        unsafe {
            if self.handle_size == 4 {
                (address as *const u32).read().into()
            } else {
                (address as *const u64).read()
            }
        }
    }
}
