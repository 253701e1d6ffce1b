//! Notices functions whose measurement costs more than it tells.

use core::sync::atomic::Ordering::Relaxed;

use crate::layout::{Node, Word, dropped};
use crate::{process, shared};

/// A call path is judged by each stretch of this many visits. A power of two.
pub const WINDOW: u64 = 8192;

// In units of the cost of measuring a visit:
/// A function is tiny if a visit takes less than this by itself,
const TINY_OWN: u64 = 16;
/// and less than this with its callees.
const TINY_TOTAL: u64 = 80;
/// It is frequent if its visits are less than this far apart.
const FREQUENT: u64 = 2000;

/// Erasing also hides a function's later, longer visits. So it begins only when the process has
/// spent this many windows on frequent calls, and one more for each 200 that its age would hold.
const FREE_WINDOWS: u64 = 16;
const FREE_SHARE: u64 = 200;
static WINDOWS: Word = Word::zero();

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

#[cold]
pub fn judge(node: &Node) -> Option<()> {
    if shared::header()?.throttles.get() == 0 || node.dropped.get() != 0 {
        return None;
    }
    let process = process::this()?;
    let cost = process.visit_cost.get() * WINDOW / 1000;
    let (now, total) = (shared::now(), node.total.get() - node.first.get());
    let is_tiny = total < TINY_TOTAL * cost && total < node.inner.get() + TINY_OWN * cost;
    let is_frequent =
        node.visits.get() > 0 && now.wrapping_sub(node.second.get()) < FREQUENT * cost;
    let spent =
        || WINDOWS.0.fetch_add(1, Relaxed).saturating_sub(FREE_WINDOWS).saturating_mul(cost);
    if is_tiny && is_frequent && spent() > now.saturating_sub(process.start.get()) / FREE_SHARE {
        node.dropped.set(dropped::THROTTLED);
        let address = node.address.get();
        let claim = |place: &Word| {
            place.0.compare_exchange(0, address, Relaxed, Relaxed).is_ok() || place.get() == address
        };
        places(address).any(claim);
    }
    node.first.set(node.total.get());
    node.second.set(now);
    node.inner.set(0);
    Some(())
}
