//! What a backend tells about its hardware, and what it is asked to watch.

use serde::{Deserialize, Serialize};

use crate::{Event, Group};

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
