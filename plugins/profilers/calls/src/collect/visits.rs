//! The visits of a detailed run, one by one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::SystemTime;

use super::positions::Positions;
use crate::memory::{Memory, Records};
use perfrig_runtime::layout::kind;
use perfrig_sdk::profile::{Profile, Visit};

/// By the id of the thread's node, each caller before its callees.
pub fn gather(
    records: &Records,
    ids: &[u64],
    positions: &Positions,
    memory: &Memory,
    profile: &Profile,
) -> BTreeMap<u64, Vec<Visit>> {
    let mut by_thread: BTreeMap<u64, Vec<Visit>> = BTreeMap::new();
    if memory.header().trace_chunk_limit.get() == 0 {
        return by_thread;
    }
    let (tick, now) = (memory.seconds_per_tick(), memory.now());
    let unix_now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    let unix =
        |time: u64| unix_now.saturating_sub((now.saturating_sub(time) as f64 * tick * 1e9) as u64);

    let ended = records
        .trace_events()
        .map(|event| (event.node.get(), event.start.get(), Some(event.end.get())));
    // Where the trace was cut, the calls that were open then are in it already.
    let is_whole = |thread| records.node(thread).is_some_and(|root| root.second.get() == 0);
    let open = ids.iter().filter_map(|id| Some((*id, records.node(*id)?.start.get(), None)));
    let open = open.filter(|(id, start, _)| {
        *start != 0 && positions.of(*id).is_some_and(|position| is_whole(position.thread))
    });
    for (id, start, end) in ended.chain(open) {
        let Some(position) = positions
            .of(id)
            .filter(|_| records.node(id).is_some_and(|node| node.kind.get() != kind::THREAD))
        else {
            continue;
        };
        if let Some((path, true)) = position.own {
            let frame = profile.paths[path].frame;
            let (start, end) = (unix(start), unix(end.unwrap_or(position.end).max(start)));
            by_thread.entry(position.thread).or_default().push(Visit { frame, start, end });
        }
    }
    for visits in by_thread.values_mut() {
        // They were recorded as they ended, so of two equal ones the caller came last.
        visits.reverse();
        visits.sort_by_key(|visit| (visit.start, Reverse(visit.end)));
        nest(visits);
    }
    by_thread
}

/// Viewers drop a visit that sticks out of its caller, as rounding could make one do.
fn nest(visits: &mut [Visit]) {
    let mut open_ends: Vec<u64> = Vec::new();
    for visit in visits {
        while open_ends.pop_if(|end| *end <= visit.start).is_some() {}
        if let Some(end) = open_ends.last() {
            visit.end = visit.end.min(end.saturating_sub(2)).max(visit.start);
        }
        open_ends.push(visit.end);
    }
}
