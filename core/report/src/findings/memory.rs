//! The memory on each node. A warning about the limit goes by what was surely used, and advice to
//! ask for less by the most that can have been used.

use perfrig_machine::MIB;

use super::{Evidence, Finding, Judgement};
use crate::format::{percent, quantity};
use crate::usage::Node;

const MOST_OF_LIMIT: f64 = 0.9;
const LEAST_OF_REQUEST: f64 = 0.25;
/// A smaller surplus is not worth a change.
const LEAST_SURPLUS: f64 = 1024.0 * MIB;

struct Fullness<'a> {
    node: &'a Node,
    used: f64,
    bound: f64,
}

/// The node that is closest to its bound.
fn fullest(
    nodes: &[Node],
    used: fn(&Node) -> Option<f64>,
    bound: fn(&Node) -> Option<f64>,
) -> Option<Fullness<'_>> {
    let of_node = |node| Some(Fullness { node, used: used(node)?, bound: bound(node)? });
    nodes.iter().filter_map(of_node).max_by(|a, b| a.share().total_cmp(&b.share()))
}

impl Fullness<'_> {
    fn share(&self) -> f64 {
        self.used / self.bound
    }

    fn in_words(&self) -> String {
        let who = match &self.node.tasks[..] {
            _ if self.node.memory.job_held.is_some() => "the job".into(),
            [task] => task.name.clone(),
            tasks => format!("the {} ranks together", tasks.len()),
        };
        format!("On {}, {who} held at least {}", self.node.name, quantity(self.used, "B"))
    }
}

pub fn near_limit(evidence: &Evidence) -> Judgement {
    let nodes = &evidence.usage()?.nodes;
    let limit =
        |node: &Node| node.memory_limit.into_iter().chain(node.memory_request).reduce(f64::min);
    let is_near = |fullness: &Fullness| fullness.share() >= MOST_OF_LIMIT;
    let Some(full) = fullest(nodes, Node::memory_held, limit).filter(is_near) else {
        let charged = fullest(nodes, |node| node.memory.job_peak, limit);
        if evidence.has_failed && charged.as_ref().is_some_and(is_near) {
            return Err(
                "the program failed, and the job reached it, perhaps with cached files".into()
            );
        }
        let suspected = fullest(nodes, Node::memory_suspected, limit);
        return match is_near(&suspected.ok_or("the limit is not known")?) {
            true => Err("the peaks add up to it, but may not all be the job's at one time".into()),
            false => Ok(None),
        };
    };
    let is_request = full.node.memory_request == Some(full.bound);
    let text = format!(
        "{}, which is {} of the {} {}.",
        full.in_words(),
        percent(full.share()),
        quantity(full.bound, "B"),
        if is_request { "requested" } else { "that the node allows" },
    );
    Finding::new(2.5, "Memory is close to the limit", text).next(
        "A slightly larger input may get the job killed. Ask for more memory, or use more nodes.",
        evidence.commands.plot("RSS"),
    )
}

pub fn below_request(evidence: &Evidence) -> Judgement {
    if evidence.has_failed {
        return Err("the program failed, perhaps before its peak".into());
    }
    let usage = evidence.usage()?;
    let seen = fullest(&usage.nodes, Node::memory_held, |node| node.memory_request);
    let seen = seen.ok_or("no request to Slurm is known")?;
    // One --mem serves all nodes.
    let request =
        usage.nodes.iter().filter_map(|node| node.memory_request).fold(f64::MAX, f64::min);
    let is_far_below = |used| used <= LEAST_OF_REQUEST * request && request - used >= LEAST_SURPLUS;
    if !is_far_below(seen.used) {
        return Ok(None);
    }
    let ceiling = (usage.memory_ceiling.filter(|ceiling| is_far_below(*ceiling)))
        .ok_or("the job may have used much more between the samples, or in files")?;
    let text = format!(
        "{}, of the {} requested. No node can have needed more than {}.",
        seen.in_words(),
        quantity(seen.bound, "B"),
        quantity(ceiling, "B"),
    );
    let enough = (1.5 * ceiling / (256.0 * MIB)).ceil().max(1.0) * 256.0;
    Finding::new(0.05, "Memory is far below the request", text).next(
        format!(
            "If nothing else in the job needs more, --mem={enough}M will do, and may start sooner."
        ),
        evidence.commands.plot("RSS"),
    )
}
