//! What the counters gave for each thread and call path.

use std::collections::BTreeMap;

use super::places::Places;
use crate::layout::{kind, uncounted};
use crate::memory::Records;
use crate::rank::{Details, PathCount};

/// By the id of the thread's node. Nothing at all if any thread could not count.
pub fn gather(
    records: &Records,
    ids: &[u64],
    places: &Places,
    details: &mut Details,
) -> BTreeMap<u64, Vec<PathCount>> {
    let mut by_thread: BTreeMap<u64, Vec<PathCount>> = BTreeMap::new();
    let failure =
        ids.iter().filter_map(|id| records.process(*id)).map(|it| it.uncounted.get()).max();
    details.uncounted = match failure.unwrap_or(0) {
        0 => None,
        uncounted::SHARED => {
            Some("its events did not all get a counter for all of the time".into())
        }
        uncounted::NO_DESCRIPTOR => {
            Some("its threads need more descriptors than the limit allows; raise ulimit -n".into())
        }
        _ => Some("a thread could not open its counters, or the program closed them".into()),
    };
    let roots =
        ids.iter().filter_map(|id| records.node(*id)).filter(|it| it.kind.get() == kind::THREAD);
    details.counted_seconds = roots.map(|root| root.total.get() as f64 * 1e-9).sum();
    for (id, counts) in ids.iter().filter_map(|id| Some((*id, records.counts(id + 1)?))) {
        let Some(place) = places.of(id).filter(|_| details.uncounted.is_none()) else { continue };
        let values = (0..).zip(&counts.values).take(details.counters.len());
        let counts =
            values.map(|(counter, it)| PathCount { path: place.under, counter, value: it.get() });
        by_thread.entry(place.thread).or_default().extend(counts.filter(|it| it.value != 0));
    }
    by_thread
}
