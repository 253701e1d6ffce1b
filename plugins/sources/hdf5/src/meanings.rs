//! The kinds and units of columns, which the files do not hold.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use perfrig_experiment::{Experiment, SERIES_FILE};
use perfrig_sdk::{Column, Kind, Scope};
use perfrig_series::file::Member;

/// What the experiment says, if the file is part of one.
#[derive(Default)]
pub struct Meanings {
    /// By series and column.
    columns: HashMap<(String, String), (Kind, String)>,
    /// For each series of whole nodes, what its figures leave out.
    caveats: HashMap<String, BTreeSet<String>>,
    /// For each node, the CPUs that any of its ranks was allowed, and the number of those ranks.
    nodes: HashMap<String, (HashSet<u32>, u32)>,
}

impl Meanings {
    pub fn beside(path: &Path) -> Self {
        let directory = path.parent().filter(|_| path.ends_with(SERIES_FILE));
        let experiment = directory.and_then(|directory| Experiment::read(directory).ok());
        let outcomes =
            experiment.iter().flat_map(|run| &run.passes).flat_map(|pass| pass.outcomes());
        let mut meanings = Self::default();
        for series in outcomes.flat_map(|outcome| &outcome.series) {
            for column in &series.columns {
                let key = (series.name.clone(), column.name.clone());
                meanings.columns.insert(key, (column.kind, column.unit.clone()));
            }
        }
        let main = experiment.iter().flat_map(Experiment::main);
        for outcome in main.flat_map(|pass| pass.outcomes()) {
            for series in outcome.series.iter().filter(|series| series.scope == Scope::Node) {
                let caveats = meanings.caveats.entry(series.name.clone()).or_default();
                caveats.extend(outcome.remarks.caveats.iter().cloned());
            }
        }
        for rank in experiment.iter().flat_map(Experiment::main).flat_map(|pass| &pass.ranks) {
            let (cpus, ranks) = meanings.nodes.entry(rank.node.clone()).or_default();
            cpus.extend(perfrig_machine::cpus::parse(&rank.cpus_allowed).into_iter().flatten());
            *ranks += 1;
        }
        meanings
    }

    pub fn caveats(&self, series: &str) -> String {
        Vec::from_iter(self.caveats.get(series).into_iter().flatten().cloned()).join("; ")
    }

    pub fn cpus_per_task(&self, node: &str) -> Option<f64> {
        self.nodes.get(node).map(|(cpus, ranks)| cpus.len() as f64 / f64::from(*ranks))
    }

    pub fn column(&self, series: &str, member: &Member) -> Column {
        let stated = self.columns.get(&(series.into(), member.name.clone()));
        let (kind, unit) =
            stated.map_or_else(|| usual(series, &member.name), |(kind, unit)| (*kind, unit));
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
        ("Energy", _) if column.ends_with("Joules") => (Kind::Total, "J"),
        // The XCC plugin's joules are those of its latest interval.
        ("Energy", "Energy") => (Kind::Difference, "J"),
        _ => (Kind::Gauge, ""),
    }
}
