use serde::Serialize;

use crate::align::median;

/// Of two nodes, either could be the odd one.
const FEWEST_NODES: usize = 3;
const SHARE_OF_MEDIAN: f64 = 0.25;
const MEDIAN_DEVIATIONS: f64 = 5.0;

/// A node that is far from the others of its step.
#[derive(Debug, Serialize)]
pub struct Outlier {
    pub node: String,
    pub label: &'static str,
    pub value: f64,
    pub median: f64,
    pub unit: &'static str,
}

/// The farthest come first. A distance below `least` does not matter, whatever its share.
pub fn find(
    label: &'static str,
    unit: &'static str,
    least: f64,
    nodes: Vec<(String, f64)>,
) -> Vec<Outlier> {
    let middle = median(nodes.iter().map(|node| node.1).collect());
    let Some(middle) = middle.filter(|_| nodes.len() >= FEWEST_NODES) else { return Vec::new() };
    let distance = |value: f64| (value - middle).abs();
    let usual = median(nodes.iter().map(|node| distance(node.1)).collect()).unwrap_or_default();
    let limit = least.max(SHARE_OF_MEDIAN * middle).max(MEDIAN_DEVIATIONS * usual);
    let mut far: Vec<_> = nodes.into_iter().filter(|node| distance(node.1) > limit).collect();
    far.sort_by(|a, b| distance(b.1).total_cmp(&distance(a.1)));
    far.into_iter()
        .map(|(node, value)| Outlier { node, label, value, median: middle, unit })
        .collect()
}
