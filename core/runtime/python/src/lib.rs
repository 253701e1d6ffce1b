//! What `preload/timers/python.c` calls.
#![no_std]
#![allow(unsafe_code)]

use core::mem::MaybeUninit;

use perfrig_python::{Interpreter, LARGEST_STACK, Memo, Symbols};

unsafe extern "C" {
    fn copy_own_memory(tid: i32, to: *mut u8, from: usize, size: usize) -> usize;
}

fn memory(tid: i32) -> impl Fn(u64, &mut [u8]) -> usize {
    // SAFETY: it writes no more than the slice's bytes, and the kernel checks the address.
    move |address, to| unsafe { copy_own_memory(tid, to.as_mut_ptr(), address as usize, to.len()) }
}

// The C side has this much room for them.
const _: () = assert!(size_of::<Interpreter>() <= 256 && size_of::<Memo>() == 16);

/// False for a version that is not known.
#[unsafe(no_mangle)]
extern "C" fn find_interpreter(
    symbols: &Symbols,
    tid: i32,
    out: &mut MaybeUninit<Interpreter>,
) -> bool {
    Interpreter::find(*symbols, &memory(tid)).map(|found| out.write(found)).is_some()
}

/// Gives the stack's length plus one, or 0.
#[unsafe(no_mangle)]
extern "C" fn capture_python(
    interpreter: &Interpreter,
    tid: i32,
    pthread: u64,
    memo: &mut Memo,
    out: &mut [u8; LARGEST_STACK],
) -> usize {
    interpreter.capture(&memory(tid), pthread, memo, out).map_or(0, |length| length + 1)
}

/// `state` is the calling thread's own.
#[unsafe(no_mangle)]
extern "C" fn hash_python_frames(interpreter: &Interpreter, state: u64) -> u64 {
    // SAFETY: a thread's frames do not change while it is in a call from them.
    interpreter.position(state, |address| unsafe { (address as *const u64).read_unaligned() })
}

/// Nothing here can panic, and a test holds it to that.
#[cfg(not(test))]
#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
