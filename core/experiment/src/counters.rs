use std::collections::BTreeMap;

use perfrig_sdk::{Count, Metric};
use serde::{Deserialize, Serialize};

/// What one backend counted for one rank in one pass.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CounterGroup {
    pub group: String,
    pub backend: String,
    pub pass: usize,
    pub rank: u32,
    pub node: String,
    /// Limits of all its numbers.
    pub caveats: Vec<String>,
    /// Whether they leave out a part of the run. A caveat says which.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
    /// The seconds that they cover, if they stop before the end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<f64>,
    pub counts: Vec<Count>,
    pub metrics: Vec<Metric>,
}

/// `counters.json`.
#[derive(Serialize, Deserialize)]
pub(crate) struct CountersFile<Group> {
    pub format: u32,
    pub groups: Vec<Group>,
}

/// The main pass's groups, then each other group from the first pass that counted it.
pub(crate) fn shown(groups: &[CounterGroup], main_pass: usize) -> Vec<&CounterGroup> {
    let (mut shown, others): (Vec<_>, Vec<_>) =
        groups.iter().partition(|group| group.pass == main_pass);
    let mut passes: BTreeMap<&str, usize> =
        shown.iter().map(|group| (&*group.group, group.pass)).collect();
    for group in others {
        if *passes.entry(&group.group).or_insert(group.pass) == group.pass {
            shown.push(group);
        }
    }
    shown
}
