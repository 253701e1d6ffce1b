//! Memory that rises until the run's end. What is loaded and then used comes to rest before that.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Growth, Heap};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit, Node};
use perfrig_settings::format::{counted, quantity};

use crate::fullness::{limit, near_limit};
use crate::group::is_on_line;
use crate::owners::*;
use crate::times::Times;
use crate::words::is_own_code;

export_check!(MemoryGrowth, "memory_growth", "Memory that keeps growing");

const MEBIBYTE: f64 = 1048576.0;
/// It comes before the causes of lost time if it is so large, or meets the limit in so many such runs.
const URGENT_BYTES: f64 = 256.0 * MEBIBYTE;
const URGENT_RUNS: f64 = 10.0;

/// The limit of the process's node, and the further seconds until the job meets it there.
fn until_limit(evidence: &Evidence, heap: &Heap, growth: &Growth) -> Option<(f64, f64)> {
    let has_rank = |node: &&Node| node.tasks.iter().any(|task| task.rank == heap.rank.unwrap_or(0));
    let node = evidence.nodes.iter().find(has_rank)?;
    let rate =
        (growth.all_bytes_per_second / evidence.nodes.len() as f64).max(growth.bytes_per_second());
    let (limit, held) =
        (limit(&node.memory)?, node.memory.held.unwrap_or(0.0).max(growth.last_bytes));
    Some((limit, (limit - held).max(0.0) / rate))
}

fn span(seconds: f64) -> String {
    let units = [(86400.0, "day"), (3600.0, "hour"), (60.0, "minute")];
    let unit = units.into_iter().find(|(length, _)| seconds >= 2.0 * length);
    let (length, unit) = unit.unwrap_or((1.0, "second"));
    counted((seconds / length).ceil(), unit)
}

struct MemoryGrowth;

impl Check for MemoryGrowth {
    const ORDER: u32 = 21;
    const LIMITS: &[Limit] = &[crate::owners::GROWTH];
    // The growth may be what ended it.
    const JUDGES_ANY_RUN: bool = true;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        let Some((heap, growth)) = lasting_growth(evidence) else { return Ok(vec![]) };
        if near_limit(&evidence.nodes).is_some() {
            return Err("what 'memory_limit' found explains it".into());
        }
        let (until, faults) = (until_limit(evidence, heap, growth), paging(evidence, heap));
        let is_near = until.is_some_and(|(_, seconds)| seconds < URGENT_RUNS * heap.seconds);
        let owners = Vec::from_iter(main_owners(&growth.owners, growth.bytes));
        let work = times.select(|entry| entry.place.program == heap.program).main();
        let main = growth.owners.first().map(|it| &it.place).or(work.map(|it| &it.place));
        let is_users = main.is_some_and(|place| !place.is_installed);
        // A compiler or a sort keeps all that it reads, and nobody will change that.
        if !is_users && !is_near {
            return Ok(vec![]);
        }
        let mut text = format!(
            "In its last {}, the memory of {} rose by {} to {}.",
            quantity(growth.seconds, "s"),
            process(heap),
            bytes(growth.bytes),
            bytes(growth.last_bytes)
        );
        text += &match listed(&growth.owners, growth.bytes) {
            Some(list) => {
                format!(" Allocated and not freed: {list}.{}", arena_doubt(&growth.owners))
            }
            None => format!(" {}", without_owners(evidence, heap)),
        };
        if growth.processes > 1 {
            text += &format!(
                " {} processes grow, together by {}.",
                growth.processes,
                rate(growth.all_bytes_per_second)
            );
        }
        if let Some((limit, seconds)) = until {
            text += &format!(
                " At this rate the job would meet the limit of {} after another {}.",
                bytes(limit),
                span(seconds)
            );
        }
        text +=
            &times.line_hint(owners.iter().map(|owner| &owner.place).filter(|it| is_own_code(it)));
        // Otherwise most of them are those of memory that comes and goes.
        let is_all = heap.faulted_bytes < 2.0 * heap.resident_bytes;
        let faults = faults
            .filter(|it| is_all || owners.iter().any(|owner| is_on_line(&owner.place, &it.place)));
        let title = format!("Memory grows steadily, by {}", rate(growth.bytes_per_second()));
        let advice = format!(
            "{} If all of it is needed, ask for memory by the length of the run.",
            stop_growth(growth)
        );
        let mut finding = Finding::new(times.share(faults.seconds()), title, text).advice(advice);
        finding.is_urgent = is_near || growth.bytes >= URGENT_BYTES;
        finding.is_no_symptom = true;
        Ok(vec![
            finding
                .command(evidence.commands.plot("RSS"))
                .explains(faults.positions().filter(|_| is_all)),
        ])
    }
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::account::Owner;

    use super::*;
    use crate::planted::*;

    /// Four processes grow by 5 MiB a second each, with 24 GiB left.
    fn growing_in(entry: perfrig_sdk::account::Entry) -> Evidence {
        let (mut heap, mut growth, mut owner) =
            (Heap::default(), Growth::default(), Owner::default());
        (owner.place, owner.bytes) = (entry.place.clone(), 290.0 * MEBIBYTE);
        (growth.seconds, growth.bytes, growth.last_bytes) =
            (60.0, 300.0 * MEBIBYTE, 512.0 * MEBIBYTE);
        (growth.processes, growth.all_bytes_per_second, growth.owners) =
            (4, 20.0 * MEBIBYTE, vec![owner]);
        (heap.program, heap.seconds, heap.growth) =
            (entry.place.program.clone(), 100.0, Some(growth));
        let mut evidence = run([entry]);
        let memory = &mut evidence.nodes[0].memory;
        (memory.request, memory.held) = (Some(26624.0 * MEBIBYTE), Some(2048.0 * MEBIBYTE));
        evidence.account.as_mut().unwrap().heaps = vec![heap];
        evidence
    }

    #[test]
    fn the_limit_is_met_by_all_processes_together() {
        let words = only(plugin, &growing_in(entry(Computing, "record", 7, 100.0))).1;
        assert!(
            words.contains("in record (solver.c:7)") && words.contains("after another 21 minutes"),
            "{words}"
        );
    }

    #[test]
    fn an_installed_program_is_left_alone_until_it_nears_the_limit() {
        let mut evidence = growing_in(installed("sort", entry(Computing, "", 0, 100.0)));
        assert_eq!(findings(plugin, &evidence), []);
        evidence.nodes[0].memory.request = Some(4096.0 * MEBIBYTE);
        assert!(findings(plugin, &evidence)[0].is_urgent);
    }
}
