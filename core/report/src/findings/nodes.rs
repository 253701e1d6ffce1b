//! A node that is unlike the others.

use std::collections::BTreeMap;

use perfrig_machine::MIB;
use perfrig_series::find_outliers;

use super::{Evidence, Finding, Judgement};
use crate::format::{counted, quantity};
use crate::usage::{Node, Task};

/// Of two, either could be the odd one.
const FEWEST_NODES: usize = 3;

/// What is compared, its unit, the least distance that matters, and each node's value.
type Measure = (&'static str, &'static str, f64, Vec<(String, f64)>);

fn measures(evidence: &Evidence) -> Vec<Measure> {
    let mut useful: BTreeMap<&str, (f64, f64)> = BTreeMap::new();
    for worker in evidence.parallel().iter().flat_map(|it| &it.workers) {
        let (sum, count) = useful.entry(&worker.node).or_default();
        (*sum, *count) = (*sum + worker.useful, *count + 1.0);
    }
    let useful = useful.into_iter().map(|(name, it)| (name.into(), it.0 / it.1)).collect();

    let nodes = evidence.usage.map_or(&[][..], |usage| &usage.nodes);
    let each = |value: &dyn Fn(&Node) -> Option<f64>| -> Vec<_> {
        nodes.iter().filter_map(|node| Some((node.name.clone(), value(node)?))).collect()
    };
    let mean =
        |value: fn(&Task) -> Option<f64>| each(&|it| Some(it.sum(value)? / it.tasks.len() as f64));
    let is_even = nodes.windows(2).all(|pair| pair[0].tasks.len() == pair[1].tasks.len());
    let tenth = 0.1 * evidence.seconds;
    vec![
        ("clock rate", "GHz", 0.2, mean(|task| Some(task.kilohertz? * 1e-6))),
        ("useful time of a thread", "s", tenth, useful),
        ("CPU time of a task", "s", tenth, mean(|task| task.cpu_seconds)),
        ("peak memory of a task", "B", 64.0 * MIB, mean(|task| task.peak_memory)),
        ("power", "W", 10.0, each(&|node| node.watts.filter(|_| is_even))),
    ]
}

pub fn outlier(evidence: &Evidence) -> Judgement {
    let measures = measures(evidence);
    let count = measures.iter().map(|it| it.3.len()).max().unwrap_or(0);
    if count < FEWEST_NODES {
        return Err("it needs three nodes or more".into());
    }
    let found = measures.into_iter().map(|it| find_outliers(it.0, it.1, it.2, it.3));
    let Some(far) = found.into_iter().find(|far| !far.is_empty()) else { return Ok(None) };
    let it = &far[0];
    let mut text = format!(
        "On {} the mean {} is {}, and the median of the {count} nodes is {}.",
        it.node,
        it.label,
        quantity(it.value, it.unit),
        quantity(it.median, it.unit),
    );
    if far.len() > 1 {
        text += &format!(" So far off too: {}.", counted(far.len() as f64 - 1.0, "other node"));
    }
    // It tells where an imbalance comes from, so it weighs a little more than that would.
    let distance = (it.value - it.median).abs() / it.value.max(it.median);
    let weight = if it.unit == "B" { 0.1 } else { distance.min(1.0) };
    let command = match evidence.usage {
        Some(_) => evidence.commands.on_series("summary"),
        None => evidence.commands.profile(),
    };
    Finding::new(weight, format!("Node {} is unlike the others", it.node), text).next(
        format!("If its share of the work is the same, try without it: --exclude={}.", it.node),
        command,
    )
}
