//! What to count, and what comes of it.

use std::collections::BTreeMap;
use std::time::Duration;

use perfrig_counters::Missed;
use perfrig_sdk::{Count, OsText, Remarks};

#[derive(Default)]
pub struct Plan {
    /// Empty for a count of fixed duration.
    pub command: Vec<OsText>,
    pub environment: BTreeMap<String, OsText>,
    /// If any, the program may run on these CPUs only.
    pub confine: Vec<u32>,
    /// The CPUs to watch.
    pub cpus: Vec<u32>,
    pub program_only: bool,
    /// Counting ends after this time, if the program has not.
    pub duration: Option<Duration>,
    /// How long each group counts before the next.
    pub turn: Duration,
    /// Whether the counts are reported after each turn.
    pub timeline: bool,
}

/// A group's counts since the start, and the time for which it had its turn.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub counts: Vec<Count>,
    pub seconds: f64,
    /// Why counting has ended early, if it has.
    pub failure: Option<String>,
    /// In a timeline, what its latest turn has missed of the program.
    pub missed_in_turn: Missed,
}

pub struct Counted {
    /// By group.
    pub tallies: Vec<Tally>,
    pub missed: Missed,
    pub remarks: Remarks,
    /// The program's, or that of the signal that has ended a count without one.
    pub status: u8,
}
