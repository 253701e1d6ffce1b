//! Says why the tables have a `-`, and what else limits their numbers.

use perfrig_sdk::Event;

use crate::results::{Cell, Row};
use crate::tables::Section;

/// One note for each reason why rows lack a value, in the order of their first appearance.
fn by_reason<'a>(start: &str, rows: impl Iterator<Item = (&'a Row, String)>) -> Vec<String> {
    let mut reasons: Vec<(&str, Vec<String>)> = Vec::new();
    for (row, name) in rows {
        for cell in &row.cells {
            let Cell::Absent { absent } = cell else { continue };
            match reasons.iter_mut().find(|(reason, _)| reason == absent) {
                Some((_, names)) => names.extend((!names.contains(&name)).then(|| name.clone())),
                None => reasons.push((absent, vec![name.clone()])),
            }
        }
    }
    reasons
        .iter()
        .map(|(reason, names)| format!("{start} {}: {reason}", names.join(", ")))
        .collect()
}

/// The notes on events alone.
pub fn not_counted(sections: &[Section]) -> Vec<String> {
    let rows = sections.iter().flat_map(|section| {
        section.events.iter().map(|row| {
            match section.events.iter().filter(|other| other.name == row.name).count() {
                1 => (row, row.name.clone()),
                _ => (row, format!("{}:{}", row.name, row.counter)),
            }
        })
    });
    by_reason("not counted:", rows)
}

pub fn explain(sections: &[Section]) -> Vec<String> {
    let metrics = sections.iter().flat_map(|section| &section.metrics);
    let mut notes = not_counted(sections);
    notes.extend(by_reason("no value for", metrics.map(|row| (row, row.name.clone()))));
    for loss in sections.iter().filter_map(|section| section.partial.as_ref()) {
        let note = format!("the counts are partial: {loss}");
        notes.extend((!notes.contains(&note)).then_some(note));
    }
    let scaled = "events took turns on the counters, so counts are scaled up from their coverage";
    notes.extend(sections.iter().any(Section::is_scaled).then(|| scaled.into()));
    let shared = "a counter that CPUs share stands under one of them, and as 0 under the rest";
    let mut cells = sections.iter().flat_map(|section| &section.events).flat_map(|row| &row.cells);
    notes.extend(cells.any(|cell| matches!(cell, Cell::Elsewhere { .. })).then(|| shared.into()));
    notes
}

pub fn caveat_of(event: &Event) -> Option<String> {
    Some(format!("{}: {}", event.name, event.caveat.as_ref()?))
}
