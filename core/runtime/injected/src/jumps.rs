//! Closes the calls that an exception or a `longjmp` leaves, at the moment when it does.
#![allow(unsafe_code)]

use core::iter::successors;

use crate::layout::{Word, kind};
use crate::objects::Object;
use crate::regions::stack_here;
use crate::thread::Thread;
use crate::wrapper::{Real, Wrapper, wrap};
use crate::{shared, sys};

const AT_RANDOM: u64 = 25;
/// Where a `jmp_buf` has the stack pointer, and by how many bits glibc rotates it.
const SAVED_STACK: (usize, u32) = if cfg!(target_arch = "x86_64") {
    (6, 17)
} else if cfg!(target_arch = "aarch64") {
    (13, 0)
} else {
    (0, 0)
};

/// What glibc scrambles a `jmp_buf` with. 0 if this C library does it otherwise.
static GUARD: Word = Word::zero();

#[repr(C, align(16))]
struct JumpBuffer([u64; 128]);

unsafe extern "C" {
    fn _setjmp(buffer: &mut JumpBuffer) -> i32;
}

fn unscrambled(saved: u64, guard: u64) -> u64 {
    saved.rotate_right(SAVED_STACK.1) ^ guard
}

#[inline(never)]
pub fn prepare() {
    let mut buffer = JumpBuffer([0; 128]);
    let random = sys::getauxval(AT_RANDOM) as *const [u64; 2];
    if !random.is_null() {
        // SAFETY: the kernel gives 16 bytes there. Nobody jumps to the buffer, which is large enough.
        let [_, guard] = unsafe {
            _setjmp(&mut buffer);
            random.read_unaligned()
        };
        if unscrambled(buffer.0[SAVED_STACK.0], guard).abs_diff(stack_here()) < 8192 {
            GUARD.set(guard);
        }
    }
}

static FRAME_STACK: Real = Real::unknown();

pub fn knows_unwinder(caller: &Object) -> bool {
    FRAME_STACK.resolve(caller, c"_Unwind_GetCFA").is_some()
}

pub static WRAPPERS: [Wrapper; 5] = [
    // A language's runtime calls this just before the unwinder goes to a handler or a destructor.
    wrap!("_Unwind_SetIP", [a b], |real, arguments| {
        // SAFETY: both take the unwinder's context, and `knows_unwinder` has resolved the first.
        unsafe {
            unwind_to(FRAME_STACK.call(&arguments[..1]));
            real.call(arguments)
        }
    }),
    wrap!("longjmp", [a b], |real, arguments| jump(real, arguments)),
    wrap!("_longjmp", [a b], |real, arguments| jump(real, arguments)),
    wrap!("siglongjmp", [a b], |real, arguments| jump(real, arguments)),
    wrap!("__longjmp_chk", [a b], |real, arguments| jump(real, arguments)),
];

fn jump(real: &Real, arguments: &[u64; 2]) -> u64 {
    // SAFETY: the arguments are the caller's own, and the first is a `jmp_buf`.
    unsafe {
        if GUARD.get() != 0 {
            let saved = (arguments[0] as *const u64).add(SAVED_STACK.0).read();
            unwind_to(unscrambled(saved, GUARD.get()));
        }
        real.call(arguments)
    }
}

fn unwind_to(target: u64) {
    let (here, time) = (stack_here(), shared::now());
    let signal_stack = (here > target).then(sys::signal_stack_in_use).flatten();
    let is_left =
        |at: u64| at < target || signal_stack.as_ref().is_some_and(|range| range.contains(&at));
    // A signal handler may be jumping out of a hook, which will never finish.
    for thread in successors(Thread::existing(), |thread| thread.handlers.get()) {
        if thread.busy.get() != 0 && !is_left(thread.busy.get()) {
            continue;
        }
        thread.busy.set(0);
        thread.exclusively(here, |thread| {
            let left = thread.open_nodes().take_while(|node| node.kind.get() != kind::WORKER);
            if let Some(outermost) = left.filter(|node| is_left(node.stack.get())).last() {
                thread.close_through(outermost, Some(time));
            }
        });
        if is_left(thread.in_mpi.get()) {
            thread.in_mpi.set(0);
        }
    }
}
