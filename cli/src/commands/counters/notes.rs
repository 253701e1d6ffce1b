//! Says why the tables have a `-`, and what else limits their numbers.

use perfrig_counters::results::{Cell, Row};
use perfrig_counters::tables::Section;

/// Names by reason, in the order of their first appearance.
#[derive(Default)]
struct Reasons<'a>(Vec<(&'a str, Vec<String>)>);

impl<'a> Reasons<'a> {
    fn add(&mut self, row: &'a Row, name: String) {
        for cell in &row.cells {
            let Cell::Absent { absent } = cell else { continue };
            let at = self.0.iter().position(|it| it.0 == absent).unwrap_or_else(|| {
                self.0.push((absent, Vec::new()));
                self.0.len() - 1
            });
            if !self.0[at].1.contains(&name) {
                self.0[at].1.push(name.clone());
            }
        }
    }

    fn sentences(&self, start: &str) -> impl Iterator<Item = String> {
        self.0.iter().map(move |(reason, names)| format!("{start} {}: {reason}", names.join(", ")))
    }
}

pub fn explain(sections: &[Section]) -> Vec<String> {
    let (mut events, mut metrics) = (Reasons::default(), Reasons::default());
    for section in sections {
        for row in &section.events {
            let is_one_of_several =
                section.events.iter().filter(|it| it.name == row.name).count() > 1;
            let counter = is_one_of_several.then(|| format!(":{}", row.counter));
            events.add(row, row.name.clone() + &counter.unwrap_or_default());
        }
        section.metrics.iter().for_each(|row| metrics.add(row, row.name.clone()));
    }
    let mut notes: Vec<_> =
        events.sentences("not counted:").chain(metrics.sentences("no value for")).collect();
    for loss in sections.iter().filter_map(|section| section.partial.as_ref()) {
        let note = format!("the counts are partial: {loss}");
        notes.extend((!notes.contains(&note)).then_some(note));
    }
    if sections.iter().any(Section::is_scaled) {
        notes.push(
            "events took turns on the counters, so counts are scaled up from their coverage".into(),
        );
    }
    let mut cells = sections.iter().flat_map(|it| &it.events).flat_map(|row| &row.cells);
    if cells.any(|cell| matches!(cell, Cell::Elsewhere { .. })) {
        notes.push(
            "a counter that CPUs share stands under one of them, and as 0 under the rest".into(),
        );
    }
    notes
}
