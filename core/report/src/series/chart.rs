//! One column of all the tables that have it, and how it is shown.

use std::collections::BTreeMap;

use perfrig_machine::MIB;
use perfrig_sdk::{Column, Kind, Scope};
use serde::Serialize;

use super::bins::{Bins, Steps};
use super::rates::is_level;
use super::shades::Shades;

/// The columns that come first, with their titles.
const TITLES: [(&str, &str, &str); 12] = [
    ("Tasks", "CPUUtilization", "CPU use"),
    ("Tasks", "RSS", "Memory"),
    ("Tasks", "ReadMB", "Reading"),
    ("Tasks", "WriteMB", "Writing"),
    ("Tasks", "GPUUtilization", "GPU use"),
    ("Tasks", "GPUMemMB", "GPU memory"),
    ("Energy", "Power", "Power"),
    ("Energy", "NodePower", "Power"),
    ("Network", "InMB", "Network in"),
    ("Network", "OutMB", "Network out"),
    ("Filesystem", "ReadMB", "File system reads"),
    ("Filesystem", "WriteMB", "File system writes"),
];
const DEVICE_COLUMNS: [&str; 3] = ["Utilization", "MemoryMB", "Power"];
/// Columns that say little, or what another says. Those of other plugins are never among them.
const MINOR: [&str; 13] = [
    "Tasks.CPUTime",
    "Tasks.CPUFrequency",
    "Tasks.VMSize",
    "Tasks.Pages",
    "Tasks.Threads",
    "Tasks.Processes",
    "Tasks.CPUsAllowed",
    "Energy.Joules",
    "Energy.Energy",
    "Network.PacketsIn",
    "Network.PacketsOut",
    "Filesystem.Reads",
    "Filesystem.Writes",
];

pub struct Curve {
    pub series: String,
    pub column: Column,
    pub scope: Scope,
    pub tables: usize,
    pub bins: Bins,
    /// For a heat map: one for each task or node, or for each few.
    pub lanes: Vec<Bins>,
    /// For a column of whole nodes: its integral and the seconds of that, by step and node.
    pub by_node: BTreeMap<(String, String), (f64, f64)>,
    pub has_fallen: bool,
    /// Whether a row lacks its value.
    pub has_gap: bool,
}

#[derive(Debug, Serialize)]
pub struct Chart {
    pub title: String,
    /// Whether it shows the doing of others too.
    shared: bool,
    /// Whether it shows each sample until the next.
    held: bool,
    /// The report's peak with its caveats, if the samples are lower.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak: Option<(f64, String)>,
    /// In `unit`.
    #[serde(skip)]
    pub highest: f64,
    /// Whose doing it shows.
    whose: String,
    unit: String,
    /// What makes the values into `unit`.
    factor: f64,
    minor: bool,
    #[serde(flatten)]
    steps: Steps,
    #[serde(skip_serializing_if = "Option::is_none")]
    lanes: Option<Shades>,
}

impl Curve {
    /// Its place among the columns that have a title.
    pub fn rank(&self) -> Option<usize> {
        TITLES.iter().position(|title| (title.0, title.1) == (&self.series, &self.column.name))
    }

    fn name(&self) -> String {
        format!("{}.{}", self.series, self.column.name)
    }

    pub fn title(&self) -> String {
        self.rank().map_or_else(|| self.name(), |at| TITLES[at].2.into())
    }

    /// The unit that is shown, and what makes the values into that.
    pub fn unit(&self) -> (String, f64) {
        let (unit, factor) = match self.column.unit.as_str() {
            "KiB" => ("B", 1024.0),
            "MiB" => ("B", MIB),
            "kHz" => ("Hz", 1e3),
            "MHz" => ("Hz", 1e6),
            unit => (unit, 1.0),
        };
        let unit = match (self.column.kind, unit) {
            (Kind::Gauge, _) => unit.into(),
            (_, "J") => "W".into(),
            _ => format!("{unit}/s"),
        };
        (unit, factor)
    }

    /// `None` if nothing was measured. `task` is the word for one.
    pub fn chart(&self, task: &str) -> Option<Chart> {
        let is_minor = match self.scope {
            Scope::Device => !DEVICE_COLUMNS.contains(&self.column.name.as_str()),
            _ => MINOR.contains(&self.name().as_str()),
        };
        let (is_zero, (unit, factor)) = (self.bins.is_zero()?, self.unit());
        let whose = match (self.scope, self.tables) {
            (Scope::Task, 1) => "the program".into(),
            (Scope::Task, _) => format!("each {task}"),
            (Scope::Device, 1) => "whole device".into(),
            (Scope::Device, _) => "each whole device".into(),
            (_, 1) => "whole node".into(),
            _ => "each whole node".into(),
        };
        let lanes = self.lanes.iter().map(|lane| lane.means().collect()).collect::<Vec<_>>();
        Some(Chart {
            title: self.title(),
            shared: self.scope != Scope::Task,
            held: is_level(&self.column),
            peak: None,
            highest: self.bins.highest() * factor,
            whose,
            unit,
            factor,
            minor: is_minor || (is_zero && self.rank().is_some()),
            steps: self.bins.steps(),
            lanes: (!lanes.is_empty() && !is_zero).then(|| Shades::new(&lanes)),
        })
    }
}
