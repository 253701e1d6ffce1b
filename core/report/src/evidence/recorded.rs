//! What plugins recorded, by name.

use std::collections::BTreeMap;

use perfrig_experiment::{ColumnTotals, Outcome, PassRecord, Rank};
use perfrig_sdk::check::{Counted, Counters, Reading};

use crate::summary::{self, Named, Picker};

pub fn column<'a>(rank: &'a Rank, table: &str, name: &str) -> Option<&'a ColumnTotals> {
    let mut tables = rank.outcomes.iter().flat_map(|outcome| &outcome.series);
    tables.find(|each| each.name == table)?.columns.iter().find(|column| column.name == name)
}

/// A column's value, if it was measured from start to end.
pub fn whole(rank: &Rank, table: &str, name: &str) -> Option<f64> {
    column(rank, table, name).filter(|column| column.until.is_none())?.value
}

/// That of the source that gives the table `Tasks`.
pub fn task_outcome(rank: &Rank) -> Option<&Outcome> {
    rank.outcomes.iter().find(|outcome| outcome.series.iter().any(|table| table.name == "Tasks"))
}

pub fn task_metric(rank: &Rank, name: &str) -> Option<f64> {
    Some(task_outcome(rank)?.metrics.iter().find(|metric| metric.name == name)?.value)
}

pub fn readings(pass: &PassRecord) -> BTreeMap<String, Vec<Reading>> {
    let (picker, mut all) = (Picker::new(pass), BTreeMap::<_, Vec<Reading>>::new());
    for rank in &pass.ranks {
        let mut add = |table, name, value, peak| {
            let mut reading = Reading::default();
            (reading.rank, reading.value, reading.peak) = (rank.rank, value, peak);
            all.entry((table, name)).or_default().push(reading);
        };
        for outcome in rank.outcomes.iter().filter(|outcome| !outcome.remarks.is_partial) {
            for table in &outcome.series {
                for column in
                    table.columns.iter().filter(|column| picker.until(rank, column).is_none())
                {
                    column
                        .value
                        .inspect(|value| add(Some(&table.name), &column.name, *value, column.peak));
                }
            }
            for metric in outcome.metrics.iter().filter(|metric| metric.until.is_none()) {
                add(None, &metric.name, metric.value, None);
            }
        }
    }
    let named = all.into_iter().map(|((table, name), readings)| {
        (table.map_or(name.clone(), |table| format!("{table}.{name}")), readings)
    });
    named.collect()
}

pub fn counters(joined: &summary::Counters) -> Counters {
    let counted = |Named { name, scope, figure, .. }: &Named| {
        let mut counted = Counted::default();
        (counted.name, counted.scope) = (name.clone(), *scope);
        counted.value = (!figure.is_partial()).then_some(figure.value);
        counted
    };
    let mut counters = Counters::default();
    (counters.group, counters.is_whole) = (joined.group.clone(), joined.is_whole);
    counters.events = joined.events.iter().map(counted).collect();
    counters.metrics = joined.metrics.iter().map(counted).collect();
    counters
}
