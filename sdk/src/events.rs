//! What is counted, and its readings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, Scope};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Something that can be counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Event {
    /// Its name in reports.
    pub name: String,
    /// Its unit. Empty for a plain count.
    pub unit: String,
    /// One line on what it counts.
    pub help: String,
    /// The name by which formulas refer to it.
    #[serde(skip_serializing_if = "is_default")]
    pub counter: String,
    /// The options that were given for it, each after a colon.
    #[serde(skip_serializing_if = "is_default")]
    pub options: String,
    /// The name of its PMU or sensor.
    #[serde(skip_serializing_if = "is_default")]
    pub pmu: String,
    /// How perf_event counts it: once for each kind of core, or for each socket.
    #[serde(skip_serializing_if = "is_default")]
    pub perf: Vec<PerfEvent>,
    /// What one count is worth in `unit`, if not 1.
    #[serde(skip_serializing_if = "is_default")]
    pub scale: Option<f64>,
    /// Whether it is a level, such as a temperature, and not an amount.
    #[serde(skip_serializing_if = "is_default")]
    pub gauge: bool,
    /// The counter that must lead its perf_event group. Formulas see its share of that count.
    #[serde(skip_serializing_if = "is_default")]
    pub share_of: Option<String>,
    /// A limit of its counts.
    #[serde(skip_serializing_if = "is_default")]
    pub caveat: Option<String>,
    /// Why it cannot be counted on this machine.
    #[serde(skip_serializing_if = "is_default")]
    pub absent: Option<Error>,
    /// It is absent because its unit, such as a memory channel, does not exist. Formulas see 0.
    #[serde(skip_serializing_if = "is_default")]
    pub unfitted: bool,
    /// Only its backend can read it. perfrig takes no more from `perf` than whom it serves.
    #[serde(skip_serializing_if = "is_default")]
    pub indirect: bool,
}

impl Event {
    /// Describes an event.
    pub fn new(name: &str, unit: &str, help: &str) -> Self {
        Self { name: name.into(), unit: unit.into(), help: help.into(), ..Self::default() }
    }

    /// Whether its counter counts for several CPUs at once, as a socket's does.
    pub fn is_shared(&self) -> bool {
        self.perf.iter().any(|perf| perf.cpu.is_some())
    }
}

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

/// Events that are counted together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Group {
    /// The name by which a pass asks for it.
    pub name: String,
    /// One line on what it shows.
    pub help: String,
    /// Its events.
    pub events: Vec<Event>,
    /// Whether it is counted when the user names no group.
    pub default: bool,
    /// A longer text on how to read it.
    #[serde(skip_serializing_if = "is_default")]
    pub explanation: String,
    /// The metrics that follow from its events.
    #[serde(skip_serializing_if = "is_default")]
    pub metrics: Vec<Derived>,
    /// Facts of the machine that the formulas use.
    #[serde(skip_serializing_if = "is_default")]
    pub constants: BTreeMap<String, f64>,
    /// Limits of all its numbers on this machine.
    #[serde(skip_serializing_if = "is_default")]
    pub caveats: Vec<String>,
    /// Whether it leaves out a part of what it stands for. A caveat says which.
    #[serde(skip_serializing_if = "is_default")]
    pub is_partial: bool,
}

impl Group {
    /// A group that is counted only when asked for.
    pub fn new(name: &str, help: &str, events: impl IntoIterator<Item = Event>) -> Self {
        let events = events.into_iter().collect();
        Self { name: name.into(), help: help.into(), events, ..Self::default() }
    }

    /// Has the group counted when the user names none.
    pub fn by_default(mut self) -> Self {
        self.default = true;
        self
    }

    /// The events that a thread can open for itself. On a hybrid CPU an event comes once for each
    /// kind of core, and its counts add up.
    pub fn thread_events(&self) -> impl Iterator<Item = (&Event, &PerfEvent)> {
        let present =
            self.events.iter().filter(|event| event.absent.is_none() && !event.is_shared());
        let present = present.filter(|event| !event.indirect);
        present.flat_map(|event| event.perf.iter().map(move |perf| (event, perf)))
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

/// The reading of one event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Count {
    /// The event's name.
    pub event: String,
    /// What the counter counted, unscaled. `None` if it could not count.
    pub raw: Option<u64>,
    /// The event's unit.
    pub unit: String,
    /// Whose doing was counted.
    pub scope: Scope,
    /// Which CPU, socket or device, where there is a count for each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<u32>,
    /// The share of the time for which the event had a counter, if that was not all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<f64>,
    /// A limit of the count, or why there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
    /// The event's counter.
    #[serde(skip_serializing_if = "is_default")]
    pub counter: String,
    /// What one count is worth in `unit`, if not 1.
    #[serde(skip_serializing_if = "is_default")]
    pub scale: Option<f64>,
    /// The time for which the event was wanted: CPU time if it follows threads.
    #[serde(skip_serializing_if = "is_default")]
    pub seconds: Option<f64>,
    /// perfrig sets this to the seconds that the count covers, if it stops before the end.
    #[serde(skip_serializing_if = "is_default")]
    pub until: Option<f64>,
}

impl Count {
    /// A count of the program's own doing.
    pub fn new(event: &Event, raw: u64) -> Self {
        let Event { name: event, unit, counter, scale, .. } = event.clone();
        Self { event, raw: Some(raw), unit, counter, scale, scope: Scope::Task, ..Self::default() }
    }

    /// An event that could not be counted.
    pub fn absent(event: &Event, reason: impl Into<String>) -> Self {
        Self { raw: None, caveat: Some(reason.into()), ..Self::new(event, 0) }
    }

    /// The count, scaled up to the whole time if it covers only a part.
    pub fn value(&self) -> Option<f64> {
        let value = self.raw? as f64 * self.scale.unwrap_or(1.0);
        Some(value / self.coverage.unwrap_or(1.0)).filter(|value| value.is_finite())
    }
}
