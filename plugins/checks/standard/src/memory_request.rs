//! Advice to ask for less memory goes by the most that can have been used.

use perfrig_machine::MIB;
use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::quantity;

use crate::fullness::fullest;
use crate::owners::lasting_growth;

export_check!(MemoryRequest, "memory_request", "Memory far below the request");

const LEAST_OF_REQUEST: f64 = 0.25;
const USED: Limit = Limit::share("memory held, of the request", LEAST_OF_REQUEST).or_less();
/// A smaller surplus is not worth a change.
const LEAST_SURPLUS: f64 = 1024.0 * MIB;

struct MemoryRequest;

impl Check for MemoryRequest {
    const ORDER: u32 = 120;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        if lasting_growth(evidence).is_some() {
            return Err("its memory was still growing at the end".into());
        }
        if evidence.has_failed() {
            return Err("the program failed, perhaps before its peak".into());
        }
        let nodes = evidence.nodes()?;
        let seen = fullest(nodes, |memory| memory.held, |memory| memory.request);
        let seen = seen.ok_or("no request to Slurm is known")?;
        // One --mem serves all nodes.
        let request = nodes.iter().filter_map(|node| node.memory.request).fold(f64::MAX, f64::min);
        let is_far_below =
            |used| used <= LEAST_OF_REQUEST * request && request - used >= LEAST_SURPLUS;
        USED.note(seen.used / request);
        if !is_far_below(seen.used) {
            return Ok(vec![]);
        }
        let ceiling = (evidence.memory_ceiling.filter(|ceiling| is_far_below(*ceiling)))
            .ok_or("the job may have used much more between the samples, or in files")?;
        let text = format!(
            "{}, of the {} requested. No node can have needed more than {}.",
            seen.in_words(),
            quantity(seen.bound, "B"),
            quantity(ceiling, "B"),
        );
        let enough = (1.5 * ceiling / (256.0 * MIB)).ceil().max(1.0) * 256.0;
        let finding = Finding::new(0.05, "Memory is far below the request", text).without_gain();
        let finding = finding.advice(format!(
            "If nothing else in the job needs more, --mem={enough}M will do, and may start sooner."
        ));
        Ok(vec![finding.command(evidence.commands.plot("RSS"))])
    }
}
