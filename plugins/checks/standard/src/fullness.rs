//! A node's memory against a bound, for the checks of memory.

use perfrig_sdk::check::{Memory, Node};
use perfrig_settings::format::quantity;

pub const MOST_OF_LIMIT: f64 = 0.9;

pub struct Fullness<'a> {
    pub node: &'a Node,
    pub used: f64,
    pub bound: f64,
}

/// The node that is closest to its bound.
pub fn fullest(
    nodes: &[Node],
    used: fn(&Memory) -> Option<f64>,
    bound: fn(&Memory) -> Option<f64>,
) -> Option<Fullness<'_>> {
    let all = nodes.iter().filter_map(|node| {
        Some(Fullness { node, used: used(&node.memory)?, bound: bound(&node.memory)? })
    });
    all.max_by(|a, b| a.share().total_cmp(&b.share()))
}

pub fn limit(memory: &Memory) -> Option<f64> {
    memory.limit.into_iter().chain(memory.request).reduce(f64::min)
}

/// By what was surely held.
pub fn near_limit(nodes: &[Node]) -> Option<Fullness<'_>> {
    fullest(nodes, |memory| memory.held, limit).filter(Fullness::is_near)
}

impl Fullness<'_> {
    pub fn is_near(&self) -> bool {
        self.share() >= MOST_OF_LIMIT
    }

    pub fn share(&self) -> f64 {
        self.used / self.bound
    }

    pub fn in_words(&self) -> String {
        let who = match &self.node.tasks[..] {
            _ if self.node.memory.is_of_job => "the job".into(),
            [task] => task.name.clone(),
            tasks => format!("the {} ranks together", tasks.len()),
        };
        format!("On {}, {who} held at least {}", self.node.name, quantity(self.used, "B"))
    }
}
