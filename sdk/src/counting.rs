//! What a backend tells about its hardware, and what it is asked to watch.

use serde::{Deserialize, Serialize};

use crate::{Event, Group};

/// An event as `perf_event_open` takes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PerfEvent {
    /// The attribute `type`.
    pub pmu_type: u32,
    /// The attribute of this name.
    pub config: u64,
    /// The attribute of this name.
    pub config1: u64,
    /// The attribute of this name.
    pub config2: u64,
    /// The attribute of this name.
    pub exclude_kernel: bool,
    /// The attribute of this name.
    pub exclude_hv: bool,
    /// For a counter that CPUs share, the one on which it is opened. `None` if it can follow a thread.
    pub cpu: Option<u32>,
    /// The CPUs whose doing it counts. Empty means all.
    pub serves: Vec<u32>,
}

impl PerfEvent {
    /// Whether it counts what `cpu` does.
    pub fn serves(&self, cpu: u32) -> bool {
        self.serves.is_empty() || self.serves.contains(&cpu)
    }
}

/// A metric, and how it follows from a group's counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Derived {
    /// Its name, with its unit in brackets.
    pub name: String,
    /// Arithmetic over the group's counters, its constants and `time`.
    pub formula: String,
}

impl Derived {
    /// Describes a metric.
    pub fn new(name: &str, formula: &str) -> Self {
        Self { name: name.into(), formula: formula.into() }
    }
}

/// The hardware that a backend serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Hardware {
    /// What it calls itself.
    pub name: String,
    /// Its model, in words.
    pub kind: String,
    /// Its nominal clock.
    pub clock_hz: Option<f64>,
    /// Further facts, each with a label.
    pub details: Vec<(String, String)>,
}

/// What a backend can be asked to count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Catalog {
    /// Its groups, with name and help only.
    pub groups: Vec<Group>,
    /// The names of the groups that this user can count on this machine.
    pub countable: Vec<String>,
    /// Its counters, each with its PMU.
    pub counters: Vec<(String, String)>,
    /// Its events, each on the first counter that takes it.
    pub events: Vec<Event>,
}

/// What `perfrig counters` has a backend watch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Target {
    /// The CPUs. A counter that several share is reported under the first of them.
    pub cpus: Vec<u32>,
    /// The program, which is held before `exec`, if there is one.
    pub pid: Option<u32>,
    /// Count only the program's threads, even with the right to count whole CPUs.
    pub program_only: bool,
    /// The group has the first turn, so counters that follow the program start at its `exec`.
    pub from_exec: bool,
}
