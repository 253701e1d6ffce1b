//! The instrumented program and libraries of this process.
#![allow(unsafe_code)]

use core::ffi::c_int;
use core::iter::successors;

use crate::layout::{Byte, CHUNK, Link, Module, Word, kind};
use crate::objects::Object;
use crate::thread::Thread;
use crate::{process, shared, sys};

const REFUSED: c_int = -1;
const POLL_MICROSECONDS: u32 = 100;
/// About two minutes. Filtering by file may have to read all debug information.
const MAX_POLLS: u32 = 700_000;

/// `struct hooks` in hooks.c.
#[repr(C)]
pub struct Hooks {
    pub fentry: Word,
    pub freturn: Word,
    pub enter: Word,
    pub leave: Word,
    erase: extern "C" fn(site: u64) -> c_int,
}

static NEWEST: Link<Module> = Link::none();

fn all() -> impl Iterator<Item = &'static Module> {
    successors(NEWEST.get(), |module| module.next.get())
}

/// `address` is code that is running.
pub fn holding(address: u64) -> Option<&'static Module> {
    all().find(|module| (module.start.get()..module.end.get()).contains(&address))
}

pub fn filters(module: &Module, address: u64) -> bool {
    let Some(first) = core::ptr::NonNull::new(module.mapped_ranges.get() as *mut [u64; 2]) else {
        return false;
    };
    // SAFETY: `add` mapped that many, and perfrig does not change them.
    let ranges = unsafe {
        core::slice::from_raw_parts(first.as_ptr(), module.filtered_count.get() as usize)
    };
    let offset = address.wrapping_sub(module.bias.get());
    let after = ranges.partition_point(|[start, _]| *start <= offset);
    ranges.get(after.wrapping_sub(1)).is_some_and(|[_, end]| offset < *end)
}

/// Tries to erase the hook that has just been called from `site`.
pub fn refuses_to_erase(site: u64) -> bool {
    // SAFETY: the module is loaded, since its code is running, so its hooks are there.
    let hooks = holding(site).map(|module| unsafe { &*(module.hooks.get() as *const Hooks) });
    hooks.is_some_and(|hooks| (hooks.erase)(site) == REFUSED)
}

pub fn add(hooks: &Hooks) -> Option<()> {
    let address = core::ptr::from_ref(hooks) as u64;
    let object = Object::all().find(|object| object.range().contains(&address))?;
    let (range, process) = (object.range(), process::this()?);
    let identity = hash(object.name().to_bytes().iter().chain(object.build_id()), address);
    if let Some(earlier) =
        all().find(|other| other.start.get() < range.end && range.start < other.end.get())
    {
        if earlier.identity.get() == identity {
            return Some(());
        }
        // Another library was here. Its nodes must not be found again.
        let is_gone = |address| range.contains(&address);
        shared::own_nodes()
            .filter(|node| is_gone(node.address.get()))
            .for_each(|node| node.key.set(u64::MAX));
    }
    let fill = |module: &Module, id| {
        module.id.set(id);
        module.process.set(process.id.get());
        module.bias.set(object.bias);
        module.start.set(range.start);
        module.end.set(range.end);
        module.identity.set(identity);
        module.hooks.set(address);
    };
    let module =
        Thread::this()?.exclusively(address, |tree| tree.arena.add(kind::MODULE, fill))??;
    wait_for_answer(module.id.get(), &module.answered)?;
    if module.filtered_count.get() > 0 {
        let (offset, length) = (module.filtered.get(), module.filtered_count.get() * 16);
        let mapped = shared::map(offset - offset % CHUNK, offset % CHUNK + length)?;
        module.mapped_ranges.set(mapped.as_ptr() as u64 + offset % CHUNK);
    }
    NEWEST.push(module, &module.next);
    Some(())
}

pub fn hash<'a>(bytes: impl Iterator<Item = &'a u8>, seed: u64) -> u64 {
    bytes.fold(seed, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}

/// Asks perfrig about the record `id`.
pub fn wait_for_answer(id: u32, answer: &Byte) -> Option<()> {
    let is_answered = || answer.0.load(core::sync::atomic::Ordering::Acquire) != 0;
    shared::announce(id).then_some(())?;
    for poll in 1..MAX_POLLS {
        if is_answered() || (poll % 100 == 0 && !shared::perfrig_lives()) {
            break;
        }
        sys::unnoticed(|| sys::usleep(POLL_MICROSECONDS));
    }
    is_answered().then_some(())
}
