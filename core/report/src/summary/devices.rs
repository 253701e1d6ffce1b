//! One line for each device, such as a GPU. Its other columns are in the JSON and the charts.

use std::collections::BTreeMap;

use perfrig_sdk::Scope;

use super::figures::Extra;
use crate::section::Section;

const MOST_LINES: usize = 16;

fn split(extra: &Extra) -> Option<(&str, &str)> {
    let parts = extra.name.split_once('.');
    parts.filter(|(table, _)| extra.scope == Scope::Device && table.starts_with("GPU"))
}

pub fn shows(extra: &Extra) -> bool {
    split(extra).is_some()
}

pub fn section(extras: &[Extra]) -> Section {
    let mut devices: BTreeMap<(u32, &str), BTreeMap<&str, &Extra>> = BTreeMap::new();
    for (extra, (table, column)) in extras.iter().filter_map(|extra| Some((extra, split(extra)?))) {
        devices.entry((extra.rank, table)).or_default().insert(column, extra);
    }
    let mut section = Section::new("Whole GPUs, not only this program").weighing(1.4);
    let has_ranks = devices.keys().any(|(rank, _)| *rank > 0);
    for ((rank, table), columns) in devices.iter().take(MOST_LINES) {
        let figure = |name| columns.get(name).map(|extra| &extra.figure);
        let peak = |name| columns.get(name).and_then(|extra| extra.peak.as_ref());
        let slowed = |name| figure(name).filter(|share| share.value >= 10.0);
        let mut parts = vec![
            (", busy {}", figure("Utilization")),
            (", multiprocessors active {}", figure("SMActivity")),
            (", {}", figure("Joules")),
            (", a mean of {}", figure("Power")),
            (", up to {} of memory", peak("MemoryMB")),
            (", slowed by its power cap in {} of the samples", slowed("ThrottledByPower")),
            (", slowed by heat in {} of the samples", slowed("ThrottledByHeat")),
            (
                ", shared with up to {} other processes",
                peak("OtherProcesses").filter(|count| count.value > 0.0),
            ),
        ];
        parts.retain(|part| part.1.is_some());
        let label = if has_ranks { format!("{table} at rank {rank}") } else { (*table).into() };
        section.add(&label, &parts).map(|text| text.drain(..2));
    }
    if let more @ 1.. = devices.len().saturating_sub(MOST_LINES) {
        section.line("", format!("and {more} more, which the charts and --format json include"));
    }
    section
}
