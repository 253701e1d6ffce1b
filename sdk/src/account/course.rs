use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Kind;

/// How the kinds of time followed each other in one rank, or in the mean of neighbouring ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Course {
    /// The first of those ranks, and the last.
    pub ranks: (u32, u32),
    /// Each begins where the one before it ends, and the first at the rank's start.
    pub phases: Vec<Phase>,
}

/// The second at which a span of time ends, and each kind's part of it in percent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Phase(pub f32, pub BTreeMap<Kind, u8>);

impl Course {
    /// Adds a phase, whose `amounts` may have any unit. One that is like the last lengthens that.
    pub fn push(&mut self, end_seconds: f64, amounts: &BTreeMap<Kind, f64>) {
        let all: f64 = amounts.values().sum();
        let parts = amounts.iter().map(|(kind, part)| (*kind, (100.0 * part / all).round() as u8));
        let parts = parts.filter(|(_, percent)| *percent > 0).collect();
        self.phases.pop_if(|last| last.1 == parts);
        self.phases.push(Phase(((end_seconds * 1e3).round() / 1e3) as f32, parts));
    }
}
