//! Counts the regions of one run of a marked program.

use std::os::fd::AsFd;

use perfrig_counters::Counted;
use perfrig_counters::counting::{Opener, Plan, count, count_on_demand};
use perfrig_counters::tables::Section;
use perfrig_sdk::Group;

use super::markers::{Markers, Region};
use super::relay::Question;

/// A marked program opens its own counters, and asks for those that only the backend can read.
pub fn count_marked(
    opener: &Opener,
    groups: &[Group],
    plan: &Plan,
    mut markers: Markers,
) -> Result<(Counted, Option<Vec<Section>>), perfrig_process::Error> {
    let (mut indirect, mut served) = (groups.to_vec(), Ok(()));
    indirect.iter_mut().for_each(|group| group.events.retain(|event| event.indirect));
    let mut counted = match indirect.iter().all(|group| group.events.is_empty()) {
        true => count(None, plan, &mut |_, _, _| {})?,
        false => count_on_demand((opener, &indirect), plan, &mut |rotation, end| {
            served = markers.serve(end.as_fd(), |Question { group, cpu, shared, is_start }| {
                if is_start {
                    rotation.switch_to(group);
                }
                rotation.read_cpu(group, cpu, shared)
            });
        })?,
    };
    let failures = counted.tallies.drain(..).filter_map(|tally| tally.failure);
    for why in failures.chain(served.err().map(|error| error.to_string())) {
        counted.remarks.note(format!("markers could not be served: {why}"));
    }
    let notes = &mut counted.remarks.notes;
    let marked =
        markers.collect().map_err(|why| notes.push(format!("cannot read the regions: {why}")));
    let sections = marked.ok().map(|marked| {
        notes.extend(marked.problems);
        let section = |Region { name, group, columns, .. }| {
            Section::new(group + 1, &groups[group], Some(&name), &columns)
        };
        marked.regions.into_iter().map(section).collect()
    });
    Ok((counted, sections))
}
