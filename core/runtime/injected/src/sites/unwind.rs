//! Finds the calling thread's callers with GCC's unwinder, once for each new call path.
#![allow(unsafe_code)]

use core::ffi::{c_char, c_int, c_void};

use crate::site_layout::Caller;
use crate::wrapper::Real;

const RTLD_NOW: c_int = 2;
const CONTINUE: c_int = 0;
const STOP: c_int = 4;
const END_OF_STACK: c_int = 5;

static BACKTRACE: Real = Real::unknown();
static ADDRESS: Real = Real::unknown();
static STACK: Real = Real::unknown();

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> u64;
}

/// The C library loads the same file for `backtrace` and `pthread_cancel`.
pub fn prepare() {
    // SAFETY: the names are C strings, and the library stays loaded.
    unsafe {
        let Some(library) = dlopen(c"libgcc_s.so.1".as_ptr(), RTLD_NOW).as_mut() else { return };
        ADDRESS.0.set(dlsym(library, c"_Unwind_GetIP".as_ptr()));
        STACK.0.set(dlsym(library, c"_Unwind_GetCFA".as_ptr()));
        if ADDRESS.0.get() != 0 && STACK.0.get() != 0 {
            BACKTRACE.0.set(dlsym(library, c"_Unwind_Backtrace".as_ptr()));
        }
    }
}

struct Walk<'a> {
    /// Frames up to here are gone when the call is next looked up.
    floor: u64,
    /// The stack pointer of the frame before.
    below: u64,
    room: &'a [Caller],
    count: usize,
}

/// Where the call that returns to `address` keeps that, between the two stack pointers.
fn slot_of(address: u64, callee: u64, caller: u64) -> Option<u64> {
    /// ARM signs a return address in its upper bits.
    const ADDRESS_BITS: u64 = (1 << 48) - 1;
    const LARGEST_SEARCHED: u64 = 1 << 20;
    let slots = match () {
        () if cfg!(target_arch = "x86_64") => caller - 8..caller,
        () if cfg!(target_arch = "powerpc64") => caller + 16..caller + 24,
        // A signal handler's stack lies elsewhere.
        () if caller.wrapping_sub(callee) > LARGEST_SEARCHED => return None,
        () => callee..caller,
    };
    // SAFETY: these are words of frames that are on this thread's stack.
    let holds = |slot: &u64| unsafe { (*slot as *const u64).read() } & ADDRESS_BITS == address;
    (slots.start / 8..slots.end / 8).map(|word| word * 8).find(holds)
}

extern "C" fn visit(context: u64, walk: &mut Walk) -> c_int {
    // SAFETY: the context is the unwinder's own.
    let (address, stack) = unsafe { (ADDRESS.call(&[context]), STACK.call(&[context])) };
    let below = core::mem::replace(&mut walk.below, stack);
    if address == 0 || stack <= walk.floor {
        return CONTINUE;
    }
    let Some(caller) = walk.room.get(walk.count) else { return STOP };
    let slot = slot_of(address, below, stack).unwrap_or(0);
    caller.address.set(address);
    caller.stack.set(stack);
    caller.slot.set(slot);
    // SAFETY: `slot_of` has just read it.
    caller.word.set(if slot == 0 { 0 } else { unsafe { (slot as *const u64).read() } });
    walk.count += 1;
    CONTINUE
}

/// Fills in the frames above `floor`. Gives their number, and whether they are all.
pub fn callers(floor: u64, room: &[Caller]) -> (usize, bool) {
    if BACKTRACE.0.get() == 0 || room.is_empty() {
        return (0, false);
    }
    let mut walk = Walk { floor, below: 0, room, count: 0 };
    // SAFETY: the function and its data suit each other.
    let end = unsafe { BACKTRACE.call(&[visit as *const () as u64, (&raw mut walk) as u64]) };
    (walk.count, end as c_int == END_OF_STACK)
}
