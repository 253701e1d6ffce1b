//! What the compiler's hooks do. `site` is the address to which the hook returns.

use crate::layout::{Byte, Node, kind};
use crate::thread::Thread;
use crate::tree::{Callee, Entered, is_collapse};
use crate::{modules, process, user};

/// Once set, filtered and throttled functions keep their hooks, which return at once.
pub static CANNOT_ERASE: Byte = Byte::zero();
static HAS_DROPPED: Byte = Byte::zero();

fn erase(site: u64) {
    if CANNOT_ERASE.get() == 0 && modules::refuses_to_erase(site) {
        CANNOT_ERASE.set(1);
        process::this().inspect(|process| process.cannot_erase.set(1));
    }
}

/// Calls whose stack stood at `overrun` or below have ended.
#[inline(always)]
pub fn enter(function: u64, stack: u64, overrun: u64, site: u64) -> Option<&'static Node> {
    Thread::this()?.exclusively(stack, |thread| {
        thread.close_overrun(overrun);
        match thread.enter(Callee::function(function), stack)? {
            Entered::Node(node) => return Some(node),
            Entered::Collapsed(_) => {}
            Entered::Dropped => {
                HAS_DROPPED.set(1);
                erase(site);
            }
        }
        None
    })?
}

/// Gives the node that a function is returning from, and closes what was left open inside it.
/// A return that fits no node is that of a function whose entry is not recorded.
#[inline(always)]
pub fn returning(
    thread: &Thread,
    site: Option<u64>,
    fits: impl Fn(&Node) -> bool,
) -> Option<&'static Node> {
    let current = thread.current.get()?;
    if fits(current) {
        return Some(current);
    }
    if is_collapse(current) && current.stack.get() > thread.busy.get() {
        return None;
    }
    let Some(inside) = thread.open_nodes().position(fits) else {
        site.filter(|_| HAS_DROPPED.get() != 0).inspect(|site| erase(*site));
        return None;
    };
    let is_off = thread.open_nodes().take(inside).any(user::is_off);
    (0..inside).for_each(|_| thread.close_unseen());
    if is_off {
        user::stay_off(thread);
    }
    thread.current.get()
}

/// For `-finstrument-functions`, which may also hook inlined functions. Those share a stack pointer,
/// and a region between them stands one below it.
pub extern "C" fn enter_function(function: u64, stack: u64, site: u64) {
    enter(function, stack, stack - 2, site);
}

pub extern "C" fn leave_function(function: u64, stack: u64, site: u64) {
    // In recursion, an outer visit must not be taken for an inner one that was never entered.
    let fits = |node: &Node| match is_collapse(node) {
        true => node.stack.get() <= stack,
        false => {
            node.kind.get() == kind::FUNCTION
                && node.address.get() == function
                && (node.stack.get() <= stack || !crate::throttle::has_dropped(node))
        }
    };
    if let Some(thread) = Thread::existing() {
        thread.exclusively(stack, |tree| {
            returning(tree, Some(site), fits).and_then(|_| tree.close(None))
        });
    }
}
