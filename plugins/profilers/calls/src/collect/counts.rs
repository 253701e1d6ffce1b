//! What the counters gave for each thread and call path.

use std::collections::BTreeMap;

use super::positions::Positions;
use crate::memory::Records;
use perfrig_profile::Tally;
use perfrig_runtime::layout::uncounted;
use perfrig_sdk::profile::Cost;

/// Why some thread could not count.
pub fn failure(records: &Records, ids: &[u64]) -> Option<String> {
    let processes = ids.iter().filter_map(|id| records.process(*id));
    Some(String::from(match processes.map(|process| process.uncounted.get()).max()? {
        0 => return None,
        uncounted::SHARED => "its events did not all get a counter for all of the time",
        uncounted::NO_DESCRIPTOR => {
            "its threads need more descriptors than the limit allows; raise ulimit -n"
        }
        _ => "a thread could not open its counters, or the program closed them",
    }))
}

/// Those of the first `counters`, by the id of the thread's node.
pub fn gather(
    records: &Records,
    ids: &[u64],
    positions: &Positions,
    counters: usize,
) -> BTreeMap<u64, Vec<Cost>> {
    let mut by_thread: BTreeMap<u64, Vec<Cost>> = BTreeMap::new();
    for (position, counts) in
        ids.iter().filter_map(|id| positions.of(*id).zip(records.counts(id + 1)))
    {
        let values =
            counts.values.iter().take(counters).map(|count| count.get() as f64).enumerate();
        let cost = |(counter, value)| Cost {
            path: position.under,
            metric: Tally::counter(counter),
            value,
        };
        by_thread
            .entry(position.thread)
            .or_default()
            .extend(values.map(cost).filter(|cost| cost.value != 0.0));
    }
    by_thread
}
