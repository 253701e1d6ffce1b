//! A warning about the limit goes by what was surely used.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Memory};
use perfrig_settings::format::{percent, quantity};

use crate::fullness::{Fullness, fullest};

export_check!(MemoryLimit, "memory_limit", "Memory near its limit");

const MOST_OF_LIMIT: f64 = 0.9;

struct MemoryLimit;

impl Check for MemoryLimit {
    const ORDER: u32 = 20;
    // What came close to the limit did so whatever else is missing.
    const JUDGES_ANY_RUN: bool = true;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let nodes = evidence.nodes()?;
        let limit =
            |memory: &Memory| memory.limit.into_iter().chain(memory.request).reduce(f64::min);
        let is_near = |fullness: &Fullness| fullness.share() >= MOST_OF_LIMIT;
        let Some(full) = fullest(nodes, |memory| memory.held, limit).filter(is_near) else {
            let charged = fullest(nodes, |memory| memory.job_peak, limit);
            if evidence.has_failed() && charged.as_ref().is_some_and(is_near) {
                return Err(
                    "the program failed, and the job reached it, perhaps with cached files".into(),
                );
            }
            let suspected = fullest(nodes, |memory| memory.suspected, limit);
            return match is_near(&suspected.ok_or("the limit is not known")?) {
                true => {
                    Err("the peaks add up to it, but may not all be the job's at one time".into())
                }
                false => Ok(vec![]),
            };
        };
        let is_request = full.node.memory.request == Some(full.bound);
        let text = format!(
            "{}, which is {} of the {} {}.",
            full.in_words(),
            percent(full.share()),
            quantity(full.bound, "B"),
            if is_request { "requested" } else { "that the node allows" },
        );
        let finding = Finding::new(1.0, "Memory is close to the limit", text).advice(
            "A slightly larger input may get the job killed. Ask for more memory, or use more nodes.",
        );
        Ok(vec![finding.command(evidence.commands.plot("RSS")).urgent()])
    }
}
