//! A node's memory against a bound, for the two checks of memory.

use perfrig_sdk::check::{Memory, Node};
use perfrig_settings::format::quantity;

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

impl Fullness<'_> {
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
