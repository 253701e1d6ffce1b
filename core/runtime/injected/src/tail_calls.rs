//! Keeps a function open through its tail call.
//!
//! GCC calls the return hook before the jump, and the function that is jumped to may have no hooks.
//! Forbidding tail calls would overflow the stack of a program that relies on them. So the address
//! to return to is replaced by that of a stub, which closes the function and goes on from there.
//! Each address has a stub of its own for ever, so nothing can be lost by jumps, coroutines or forks.
#![allow(unsafe_code)]

use core::arch::{asm, naked_asm};
use core::sync::atomic::Ordering::Relaxed;

use crate::index::{MULTIPLIER, SHIFT};
use crate::layout::Word;
use crate::process;
use crate::wrapper::{Real, Wrapper};

pub const STUBS: u64 = 8192;
const STUB_SIZE: u64 = 16;
/// A search must come to a free place.
const USABLE: u64 = STUBS / 8 * 7;

/// Where each stub goes on.
pub static RETURNS: [Word; STUBS as usize] = [const { Word::zero() }; STUBS as usize];
static USED: Word = Word::zero();

unsafe extern "C" {
    safe static perfrig_stubs: [u8; 0];
    fn perfrig_after_tail_calls();
}

fn has_shadow_stack() -> bool {
    let mut pointer = 0u64;
    // SAFETY: without a shadow stack, this is a NOP.
    unsafe { asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack)) };
    pointer != 0
}

/// False if there is no stub to be had.
pub fn divert(return_address: &Word) -> bool {
    let (address, stubs) = (return_address.get(), perfrig_stubs.as_ptr() as u64);
    if address.wrapping_sub(stubs) < STUBS * STUB_SIZE {
        return true;
    }
    let hash = address.wrapping_mul(MULTIPLIER) >> SHIFT;
    for number in (1..=STUBS).map(|step| (hash + step) % STUBS) {
        let place = &RETURNS[number as usize];
        if place.get() == 0 {
            if has_shadow_stack() || USED.0.fetch_add(1, Relaxed) >= USABLE {
                break;
            }
            let _ = place.0.compare_exchange(0, address, Relaxed, Relaxed);
        }
        if place.get() == address {
            return_address.set(stubs + number * STUB_SIZE);
            return true;
        }
    }
    process::this().inspect(|process| process.lost_tail_calls.set(1));
    false
}

/// For functions that act on behalf of whoever they return to: they get the true address back.
macro_rules! undiverted {
    ($name:literal) => {{
        static REAL: Real = Real::unknown();
        #[unsafe(naked)]
        extern "C" fn wrapper() {
            naked_asm!(
                "endbr64",
                "mov r11, [rsp]",
                "lea r10, [rip + {stubs}]",
                "sub r11, r10",
                "cmp r11, {size}",
                "jae 2f",
                "shr r11, 1",
                "lea r10, [rip + {returns}]",
                "mov r11, [r10 + r11]",
                "add rsp, 8",
                "call {close}",
                "push r11",
                "2: jmp [rip + {real}]",
                stubs = sym perfrig_stubs,
                size = const STUBS * STUB_SIZE,
                returns = sym RETURNS,
                close = sym perfrig_after_tail_calls,
                real = sym REAL,
            )
        }
        Wrapper { name: $name, real: &REAL, function: wrapper as *const () }
    }};
}

pub static WRAPPERS: [Wrapper; 4] =
    [undiverted!("dlopen"), undiverted!("dlmopen"), undiverted!("dlsym"), undiverted!("dlvsym")];
