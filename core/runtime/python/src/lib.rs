//! What `preload/timers/python.c` calls.
#![no_std]
#![allow(unsafe_code)]

use perfrig_python::{Interpreter, LARGEST_STACK, Symbols};

unsafe extern "C" {
    fn copy_own_memory(tid: i32, to: *mut u8, from: usize, size: usize) -> usize;
}

fn memory(tid: i32) -> impl Fn(u64, &mut [u8]) -> usize {
    // SAFETY: it writes no more than the slice's bytes, and the kernel checks the address.
    move |address, to| unsafe { copy_own_memory(tid, to.as_mut_ptr(), address as usize, to.len()) }
}

#[unsafe(no_mangle)]
extern "C" fn is_known_python(symbols: &Symbols, tid: i32) -> bool {
    Interpreter::find(*symbols, &memory(tid)).is_some()
}

/// Gives the stack's length plus one, or 0.
#[unsafe(no_mangle)]
extern "C" fn capture_python(
    symbols: &Symbols,
    tid: i32,
    pthread: u64,
    last: &mut u64,
    out: &mut [u8; LARGEST_STACK],
) -> usize {
    let memory = memory(tid);
    let length = Interpreter::find(*symbols, &memory)
        .and_then(|interpreter| interpreter.capture(&memory, pthread, last, out));
    length.map_or(0, |length| length + 1)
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
