//! Notices functions whose measurement costs more than it tells.

use core::iter::successors;
use core::sync::atomic::Ordering::Relaxed;

use crate::layout::{Node, Word, dropped};
use crate::{process, shared};

/// A call path is judged by each stretch of this many visits. A power of two.
pub const WINDOW: u64 = 8192;

// In units of the cost of measuring a visit:
/// A function is small if a visit takes less than this by itself,
const SMALL_OWN: u64 = 16;
/// and less than this with its callees.
const SMALL_TOTAL: u64 = 80;
/// It is tiny if a visit takes less than this by itself.
const TINY_OWN: u64 = 3;
/// It is frequent if its visits are less than this far apart.
const FREQUENT: u64 = 2000;

/// Erasing also hides a function's later, longer visits. So a thread may spend this many windows
/// on tiny functions and as many on small ones, and besides one part in so many of its process's age.
const FREE_WINDOWS: u64 = 16;
const TINY_SHARE: u64 = 200;
const SMALL_SHARE: u64 = 20;

/// The windows that a thread has spent.
#[repr(C)]
pub struct Spent {
    tiny: Word,
    small: Word,
}

const SET_SIZE: u64 = 1 << 13;
/// The addresses of throttled functions. One that finds no room only loses its excuse for ending
/// unseen.
static THROTTLED: [Word; SET_SIZE as usize] = [const { Word::zero() }; SET_SIZE as usize];

fn places(address: u64) -> impl Iterator<Item = &'static Word> {
    (0..64).filter_map(move |step| THROTTLED.get(((address / 16 + step) % SET_SIZE) as usize))
}

/// Whether the node's function has been throttled, on any path.
pub fn has_dropped(node: &Node) -> bool {
    places(node.address.get()).any(|place| place.get() == node.address.get())
}

/// Just before a visit.
pub fn is_due(node: &Node) -> bool {
    node.visits.get().is_multiple_of(WINDOW)
}

/// The mean over the node and the same function's calls around it: the deepest level of a
/// recursion may do next to nothing, while the others do much.
fn own_time_in_recursion(node: &Node) -> u64 {
    let levels = successors(Some(node), |level| level.parent.get())
        .filter(|level| level.key.get() == node.key.get());
    let add = |(own, visits): (u64, u64), level: &Node| {
        (own + level.total.get().saturating_sub(level.inner.get()), visits + level.visits.get())
    };
    let (own, visits) = levels.fold((0, 0), add);
    own.checked_div(visits).unwrap_or(0)
}

#[cold]
pub fn judge(node: &Node, spent: &Spent) -> Option<()> {
    if shared::header()?.throttles.get() == 0 || node.dropped.get() != 0 {
        return None;
    }
    let (process, now) = (process::this()?, shared::now());
    let (total, since) = (node.total.get() - node.first.get(), node.second.get());
    node.first.set(node.total.get());
    node.second.set(now);

    let cost = process.visit_cost.get() * WINDOW / 1000;
    let own = node.total.get().saturating_sub(node.inner.get()).checked_div(node.visits.get())?;
    let is_small = total < SMALL_TOTAL * cost && own * WINDOW < SMALL_OWN * cost;
    if !is_small || now.wrapping_sub(since) >= FREQUENT * cost {
        return None;
    }
    let is_tiny = own_time_in_recursion(node) * WINDOW < TINY_OWN * cost;
    let age = now.saturating_sub(process.start.get());
    let (windows, allowed) =
        if is_tiny { (&spent.tiny, age / TINY_SHARE) } else { (&spent.small, age / SMALL_SHARE) };
    windows.add(1);
    if windows.get().saturating_sub(FREE_WINDOWS).saturating_mul(cost) > allowed {
        node.dropped.set(dropped::THROTTLED);
        let address = node.address.get();
        let claim = |place: &Word| {
            place.0.compare_exchange(0, address, Relaxed, Relaxed).is_ok() || place.get() == address
        };
        places(address).any(claim);
    }
    Some(())
}
