//! A node that is unlike the others.

use std::collections::BTreeMap;

use perfrig_machine::MIB;
use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit, Node, Task};
use perfrig_series::{find_outliers, median};
use perfrig_settings::format::{counted, quantity};

use crate::traffic::{self, FEWEST_NODES};

export_check!(Outlier, "outlier", "Outlying nodes");

const DISTANCE: Limit = Limit::share("a node's distance from the median", 0.25);

struct Measure {
    label: &'static str,
    unit: &'static str,
    /// The least distance that matters.
    least: f64,
    by_node: Vec<(String, f64)>,
}

fn measures(evidence: &Evidence) -> [Measure; 5] {
    let mut useful: BTreeMap<&str, (f64, f64)> = BTreeMap::new();
    for worker in evidence.team.iter().flat_map(|team| &team.workers) {
        let (sum, count) = useful.entry(&worker.node).or_default();
        (*sum, *count) = (*sum + worker.useful_seconds, *count + 1.0);
    }
    let useful = useful.into_iter().map(|(name, (sum, count))| (name.into(), sum / count));

    let nodes = &evidence.nodes;
    let each = |value: &dyn Fn(&Node) -> Option<f64>| -> Vec<_> {
        nodes.iter().filter_map(|node| Some((node.name.clone(), value(node)?))).collect()
    };
    let mean = |value: fn(&Task) -> Option<f64>| {
        each(&|node| Some(node.sum(value)? / node.tasks.len() as f64))
    };
    let is_even = nodes.windows(2).all(|pair| pair[0].tasks.len() == pair[1].tasks.len());
    let tenth = 0.1 * evidence.wall_seconds;
    let measure = |label, unit, least, by_node| Measure { label, unit, least, by_node };
    [
        measure("clock rate", "GHz", 0.2, mean(|task| Some(task.kilohertz? * 1e-6))),
        measure("useful time of a thread", "s", tenth, useful.collect()),
        measure("CPU time of a task", "s", tenth, mean(|task| task.cpu_seconds)),
        measure("peak memory of a task", "B", 64.0 * MIB, mean(|task| task.peak_memory)),
        measure("power", "W", 10.0, each(&|node| node.watts.filter(|_| is_even))),
    ]
}

struct Outlier;

impl Check for Outlier {
    const ORDER: u32 = 110;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let measures = measures(evidence);
        let count = measures.iter().map(|measure| measure.by_node.len()).max().unwrap_or(0);
        if count < FEWEST_NODES {
            return Err("it needs three nodes or more".into());
        }
        for Measure { least, by_node, .. } in &measures {
            let values =
                by_node.iter().map(|node| node.1).filter(|_| by_node.len() >= FEWEST_NODES);
            let Some(middle) = median(values.clone().collect()) else { continue };
            // A distance that is too small to matter would look large beside a small median.
            let base = middle.max(least / DISTANCE.value());
            values.for_each(|value| DISTANCE.note((value - middle).abs() / base));
        }
        let traffic = traffic::finding(evidence);
        let find =
            |Measure { label, unit, least, by_node }| find_outliers(label, unit, least, by_node);
        let far = measures.into_iter().map(find).find(|far| !far.is_empty()).unwrap_or_default();
        let Some(perfrig_series::Outlier { node, label, value, median, unit }) = far.first() else {
            return Ok(Vec::from_iter(traffic));
        };
        let mut text = format!(
            "On {node} the mean {label} is {}, and the median of the {count} nodes is {}.",
            quantity(*value, unit),
            quantity(*median, unit),
        );
        if far.len() > 1 {
            text += &format!(
                " It is much the same on {}.",
                counted(far.len() as f64 - 1.0, "other node")
            );
        }
        // It tells where an imbalance comes from, so it weighs a little more than that would.
        let distance = (value - median).abs() / value.max(*median);
        let share = if *unit == "B" { 0.1 } else { distance.min(1.0) };
        let command = match evidence.nodes.is_empty() {
            true => evidence.commands.profile.clone(),
            false => evidence.commands.on_input("series summary"),
        };
        let finding = Finding::new(share, format!("Node {node} is unlike the others"), text)
            .advice(format!(
                "If its share of the work is the same, try without it: --exclude={node}."
            ));
        Ok([finding.command(command).without_gain()].into_iter().chain(traffic).collect())
    }
}
