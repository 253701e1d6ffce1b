//! The hooks for GCC's `-mfentry`. Every register is live when they are called, so the common case
//! is in assembly, and all else goes to Rust with the vector registers saved.
#![allow(unsafe_code)]

use core::arch::global_asm;
use core::arch::x86_64::__cpuid_count;
use core::mem::offset_of;

use crate::index::{self, Index};
use crate::layout::{Node, TraceEvent, Word, kind};
use crate::thread::Thread;
use crate::{hooks, shared, tail_calls, throttle, user};

/// x87, SSE, AVX and AVX-512.
const SAVED_PARTS: u32 = 0xe7;
const RET: u8 = 0xc3;
/// A procedure inside another keeps the way to its host's variables on the stack during the hook.
const POP_R10: [u8; 2] = [0x41, 0x5a];

/// The size of `xsave`'s area, or 0 to use `fxsave`.
static SAVED_BYTES: Word = Word::zero();

#[allow(unused_unsafe)]
pub fn prepare() {
    // SAFETY: every x86-64 CPU has the instruction.
    let cpuid = |leaf, part| unsafe { __cpuid_count(leaf, part) };
    if cpuid(1, 0).ecx & 1 << 27 != 0 {
        let parts = (2..8).filter(|part| SAVED_PARTS & cpuid(13, 0).eax & 1 << part != 0);
        let end =
            parts.map(|part| cpuid(13, part)).map(|area| area.ebx + area.eax).fold(576, u32::max);
        SAVED_BYTES.set(end.into());
    }
}

unsafe extern "C" {
    pub safe fn perfrig_fentry();
    pub safe fn perfrig_freturn();
    /// An empty function with both hooks.
    pub safe fn perfrig_probe();
}

/// `stack` holds the address to which the hook returns, and then that to which the function does.
extern "C" fn enter(stack: &[Word; 2]) {
    let (site, at) = (stack[0].get(), stack.as_ptr() as u64);
    // SAFETY: this is the instruction that runs next, or its start.
    let is_nested =
        unsafe { *(site as *const u8) == POP_R10[0] && *((site + 1) as *const u8) == POP_R10[1] };
    let pushed = if is_nested { 8 } else { 0 };
    let at = at + u64::from(pushed);
    hooks::enter(site, at, at, site).inspect(|node| node.pushed.set(pushed));
}

extern "C" fn leave(stack: &[Word; 2]) {
    let (site, at) = (stack[0].get(), stack.as_ptr() as u64);
    let Some(thread) = Thread::existing() else { return };
    thread.exclusively(at, |thread| {
        // SAFETY: this is the instruction that runs next.
        let returns = unsafe { (site as *const u8).read() } == RET;
        let fits = |node: &Node| node.stack.get() == at;
        // The tail call may be the one that ends the function's region, so that stays open.
        let holder = thread.open_nodes().find(|node| !user::is_region(node));
        let holder = holder.filter(|node| !returns && fits(node));
        let node = holder.or_else(|| hooks::returning(thread, Some(site), fits))?;
        if returns || !tail_calls::divert(&stack[1]) {
            return hooks::returning(thread, None, fits).and_then(|_| thread.close(None));
        }
        node.stack.add(1);
        None
    });
}

/// `stack` is where the address to return to was, in the functions that ended in tail calls.
extern "C" fn leave_after_tail_calls(stack: u64) {
    let Some(thread) = Thread::existing() else { return };
    thread.exclusively(stack, |thread| {
        while hooks::returning(thread, None, |node| node.stack.get() == stack - 7).is_some() {
            thread.close(None);
        }
    });
}

global_asm!(
    include_str!("x86_hooks.s"),
    enter = sym enter,
    leave = sym leave,
    leave_after_tail_calls = sym leave_after_tail_calls,
    saved_bytes = sym SAVED_BYTES,
    is_simple = sym shared::IS_SIMPLE,
    cannot_erase = sym hooks::CANNOT_ERASE,
    returns = sym tail_calls::RETURNS,
    SAVED_PARTS = const SAVED_PARTS,
    RET = const RET,
    STUBS = const tail_calls::STUBS,
    MULTIPLIER = const index::MULTIPLIER,
    SHIFT = const index::SHIFT,
    WINDOW = const throttle::WINDOW,
    TOO_DEEP = const kind::TOO_DEEP,
    busy = const offset_of!(Thread, busy),
    current = const offset_of!(Thread, current),
    trace_next = const offset_of!(Thread, trace_next),
    trace_last = const offset_of!(Thread, trace_last),
    buckets = const offset_of!(Thread, index) + offset_of!(Index, buckets),
    mask = const offset_of!(Thread, index) + offset_of!(Index, mask),
    kind = const offset_of!(Node, kind),
    dropped = const offset_of!(Node, dropped),
    pushed = const offset_of!(Node, pushed),
    key = const offset_of!(Node, key),
    parent = const offset_of!(Node, parent),
    next = const offset_of!(Node, next_in_bucket),
    visits = const offset_of!(Node, visits),
    start = const offset_of!(Node, start),
    stack = const offset_of!(Node, stack),
    total = const offset_of!(Node, total),
    min = const offset_of!(Node, min),
    max = const offset_of!(Node, max),
    inner = const offset_of!(Node, inner),
    id = const offset_of!(Node, id),
    event_start = const offset_of!(TraceEvent, start),
    event_end = const offset_of!(TraceEvent, end),
    event_node = const offset_of!(TraceEvent, node),
    EVENT = const size_of::<TraceEvent>(),
);
