//! A warning about the limit goes by what was surely used.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{percent, quantity};

use crate::fullness::{Fullness, MOST_OF_LIMIT, fullest, limit, near_limit};
use crate::owners::*;
use crate::words::is_own_code;

export_check!(MemoryLimit, "memory_limit", "Memory near its limit");

const HELD: Limit = Limit::share("memory held, of what is allowed", MOST_OF_LIMIT);
/// The status for SIGKILL.
const KILLED: u8 = 128 + 9;
/// A smaller process is listed for its page faults, and has not filled the memory.
const LEAST_RESIDENT: f64 = (16 << 20) as f64;

/// Sentences on who held the memory, and on what to change there.
fn owners(evidence: &Evidence) -> Option<[String; 2]> {
    let heap = heaps(evidence).find(|heap| heap.resident_bytes >= LEAST_RESIDENT)?;
    let whole = heap.resident_bytes.max(heap.held_bytes.unwrap_or(0.0));
    let mut text = match listed(&heap.owners, whole) {
        Some(list) => {
            format!(
                " At its peak, {} held what was allocated here: {list}.{}",
                process(heap),
                arena_doubt(&heap.owners)
            )
        }
        None => format!(" {}", without_owners(evidence, heap)),
    };
    let main = main_owners(&heap.owners, whole).next().filter(|it| is_own_code(&it.place));
    let mut advice = main.map(|it| format!(" Or keep less at a time in {}.", to_change(it)));
    if let Some((heap, growth)) = growing(evidence) {
        let rate = rate(growth.bytes_per_second());
        text += &format!(" The memory of {} grew until the end, by {rate}.", process(heap));
        advice = Some(format!(" But first stop the growth. {}", stop_growth(growth)));
    }
    Some([text, advice.unwrap_or_default()])
}

struct MemoryLimit;

impl Check for MemoryLimit {
    const ORDER: u32 = 20;
    // What came close to the limit did so whatever else is missing.
    const JUDGES_ANY_RUN: bool = true;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let nodes = evidence.nodes()?;
        fullest(nodes, |memory| memory.held, limit).inspect(|held| HELD.note(held.share()));
        let is_near = Fullness::is_near;
        let Some(full) = near_limit(nodes) else {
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
        let [owners, remedy] = owners(evidence).unwrap_or_default();
        let danger = match evidence.exit.is_some_and(|exit| exit.status() == KILLED) {
            true => "That is most likely why the job was killed.",
            false => "A slightly larger input may get the job killed.",
        };
        let finding = Finding::new(1.0, "Memory is close to the limit", text + &owners)
            .advice(format!("{danger} Ask for more memory, or use more nodes.{remedy}"));
        Ok(vec![finding.command(evidence.commands.plot("RSS")).urgent()])
    }
}
