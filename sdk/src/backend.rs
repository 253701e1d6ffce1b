use serde::{Deserialize, Serialize};

use crate::{Context, Program, Result, Results, Scope};

/// Opens and reads counters.
///
/// A backend counts one group for one pass. Its calls come one at a time, but not always on the
/// same thread. An error from any method ends it; a single event that cannot be counted is a [`Count::absent`].
pub trait Backend: Send + 'static {
    /// Checks that this is hardware it serves, or answers [`crate::Error::unavailable`].
    fn open(context: &mut Context) -> Result<Self>
    where
        Self: Sized;

    /// Attaches the group's counters to the program, which is held before `exec`.
    fn start(&mut self, group: &Group, program: &Program) -> Result<()>;

    /// The counts since the start. Called every few seconds, and when the program has ended.
    fn read(&mut self) -> Result<Vec<Count>>;

    /// Hands back derived metrics, after the last reading.
    fn finish(&mut self, _results: &mut Results) -> Result<()> {
        Ok(())
    }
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
}

impl Event {
    /// Describes an event.
    pub fn new(name: &str, unit: &str, help: &str) -> Self {
        Self { name: name.into(), unit: unit.into(), help: help.into() }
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
}

impl Group {
    /// A group that is counted only when asked for.
    pub fn new(name: &str, help: &str, events: impl IntoIterator<Item = Event>) -> Self {
        let events = events.into_iter().collect();
        Self { name: name.into(), help: help.into(), events, default: false }
    }

    /// Has the group counted when the user names none.
    pub fn by_default(mut self) -> Self {
        self.default = true;
        self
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
}

impl Count {
    /// A count of the program's own doing.
    pub fn new(event: &Event, raw: u64) -> Self {
        let (event, unit) = (event.name.clone(), event.unit.clone());
        Self { event, raw: Some(raw), unit, scope: Scope::Task, ..Self::default() }
    }

    /// An event that could not be counted.
    pub fn absent(event: &Event, reason: impl Into<String>) -> Self {
        Self { raw: None, caveat: Some(reason.into()), ..Self::new(event, 0) }
    }

    /// The count, scaled up to the whole time if it covers only a part.
    pub fn value(&self) -> Option<f64> {
        Some(self.raw? as f64 / self.coverage.unwrap_or(1.0)).filter(|value| value.is_finite())
    }
}
