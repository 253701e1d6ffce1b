//! What the user has asked for.

use super::{HostList, NumberList, TimeRange};
use crate::Step;

pub(crate) const TASKS: &str = "Tasks";

/// What is left out means all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// As typed: `Energy`, `task`, `Task_3` or `Tasks/3`.
    pub series: Option<String>,
    pub steps: Vec<Step>,
    pub nodes: Option<HostList>,
    /// Tables of a whole node are not affected.
    pub tasks: Option<NumberList>,
    pub time: TimeRange,
}

impl Selection {
    pub fn takes(&self, step: Step, node: &str) -> bool {
        self.takes_named(&step.to_string(), node)
    }

    pub(super) fn takes_named(&self, step: &str, node: &str) -> bool {
        self.takes_step(step) && self.nodes.as_ref().is_none_or(|nodes| nodes.contains(node))
    }

    pub(super) fn takes_step(&self, step: &str) -> bool {
        self.steps.is_empty() || self.steps.iter().any(|wanted| wanted.to_string() == step)
    }
}
