//! The tasks' memory on each node, against its limit and against the request.

use perfrig_machine::MIB;

use super::{Evidence, Finding, Judgement};
use crate::format::{percent, quantity};
use crate::usage::Node;

const MOST_OF_LIMIT: f64 = 0.9;
const LEAST_OF_REQUEST: f64 = 0.25;
/// A smaller surplus is not worth a change.
const LEAST_SURPLUS: f64 = 1024.0 * MIB;

/// The node that is closest to a bound, with its peak and that bound.
fn fullest<'a>(
    evidence: &'a Evidence,
    bound: fn(&Node) -> Option<f64>,
) -> Result<Option<(&'a Node, f64, f64)>, String> {
    let nodes = evidence.usage()?.nodes.iter();
    let nodes = nodes.filter_map(|it| Some((it, it.sum(|task| task.peak_memory)?, bound(it)?)));
    Ok(nodes.max_by(|a, b| (a.1 / a.2).total_cmp(&(b.1 / b.2))))
}

fn peak_of(node: &Node, bytes: f64) -> String {
    match (&node.tasks[..], quantity(bytes, "B")) {
        ([task], peak) => format!("The peak of {} is {peak}", task.name),
        (tasks, peak) => {
            format!("The peaks of the {} ranks on {} add up to {peak}", tasks.len(), node.name)
        }
    }
}

pub fn near_limit(evidence: &Evidence) -> Judgement {
    let limit = |it: &Node| it.memory_limit.into_iter().chain(it.memory_request).reduce(f64::min);
    let (node, peak, limit) = fullest(evidence, limit)?.ok_or("the limit is not known")?;
    if peak < MOST_OF_LIMIT * limit {
        return Ok(None);
    }
    let what =
        if node.memory_request == Some(limit) { "requested" } else { "that the node allows" };
    let mut text = format!(
        "{}, which is {} of the {} {what}.",
        peak_of(node, peak),
        percent(peak / limit),
        quantity(limit, "B"),
    );
    if node.tasks.len() > 1 {
        text += " Pages that they share count for each.";
    }
    Finding::new(2.5, "Memory is close to the limit", text).next(
        "A slightly larger input may get the job killed. Ask for more memory, or use more nodes.",
        evidence.commands.plot("RSS"),
    )
}

pub fn below_request(evidence: &Evidence) -> Judgement {
    if evidence.has_failed {
        return Err("the program failed, perhaps before its peak".into());
    }
    let found = fullest(evidence, |node| node.memory_request)?;
    let (node, peak, request) = found.ok_or("no request to Slurm is known")?;
    if peak > LEAST_OF_REQUEST * request || request - peak < LEAST_SURPLUS {
        return Ok(None);
    }
    let text = format!("{}, of the {} requested.", peak_of(node, peak), quantity(request, "B"));
    let enough = (1.5 * peak / (256.0 * MIB)).ceil().max(1.0) * 256.0;
    Finding::new(0.05, "Memory is far below the request", text).next(
        format!(
            "If this is the job's largest program, --mem={enough}M will do, and may start sooner."
        ),
        evidence.commands.plot("RSS"),
    )
}
