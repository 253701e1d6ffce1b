//! The kinds and units of columns, which the files do not hold.

use std::collections::HashMap;
use std::path::Path;

use perfrig_experiment::{Experiment, SERIES_FILE};
use perfrig_sdk::{Column, Kind};
use perfrig_series::file::Member;

/// What an experiment says of its columns, by series and column.
#[derive(Default)]
pub struct Meanings(HashMap<(String, String), (Kind, String)>);

impl Meanings {
    pub fn beside(path: &Path) -> Self {
        let directory = path.parent().filter(|_| path.ends_with(SERIES_FILE));
        let experiment = directory.and_then(|directory| Experiment::read(directory).ok());
        let outcomes = experiment.iter().flat_map(|it| &it.passes).flat_map(|pass| pass.outcomes());
        let mut meanings = Self::default();
        for series in outcomes.flat_map(|outcome| &outcome.series) {
            for column in &series.columns {
                let key = (series.name.clone(), column.name.clone());
                meanings.0.insert(key, (column.kind, column.unit.clone()));
            }
        }
        meanings
    }

    pub fn column(&self, series: &str, member: &Member) -> Column {
        let stated = self.0.get(&(series.into(), member.name.clone()));
        let (kind, unit) = stated.map_or_else(|| usual(series, &member.name), |it| (it.0, &it.1));
        let mut column = Column::gauge(&member.name, unit, "");
        (column.kind, column.integer) = (kind, member.integer);
        column
    }
}

/// Slurm's columns, and those that perfrig's own sources add.
fn usual(series: &str, column: &str) -> (Kind, &'static str) {
    let size = if column.ends_with("MB") { "MiB" } else { "" };
    match (series, column) {
        ("Tasks", "CPUFrequency") => (Kind::Gauge, "kHz"),
        ("Tasks", "CPUTime") => (Kind::Difference, "s"),
        ("Tasks", "CPUUtilization" | "GPUUtilization") => (Kind::Gauge, "%"),
        ("Tasks", "RSS" | "VMSize") => (Kind::Gauge, "KiB"),
        ("Tasks", "GPUMemMB") => (Kind::Gauge, size),
        ("Tasks", "Pages") => (Kind::Total, ""),
        ("Tasks", "ReadMB" | "WriteMB") | ("Network", _) => (Kind::Difference, size),
        ("Filesystem", _) => (Kind::Total, size),
        ("Energy", _) if column.ends_with("Power") => (Kind::Gauge, "W"),
        ("Energy", _) if column.ends_with("Joules") || column == "Energy" => (Kind::Total, "J"),
        _ => (Kind::Gauge, ""),
    }
}
