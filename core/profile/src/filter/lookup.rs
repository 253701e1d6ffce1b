//! Finds the rules that match a name without trying each, since a filter may have 100,000.
//!
//! Patterns with wildcards form a tree in which those that begin alike share a branch. A name is
//! walked through all branches that it fits, and only the patterns that it reaches are tried.
//! An index of their literal parts would not do: many patterns can share those, or have none.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::pattern::{Part, Pattern};
use super::rule::Rule;

/// A node tries its `[...]` one by one, so the tree tells only this many apart.
const MOST_SETS: usize = 64;

/// Of the rules for one subject, by their positions in the filter.
#[derive(Clone, Debug, Default)]
pub(super) struct Lookup {
    literal: HashMap<Vec<u8>, Vec<usize>>,
    /// For each outline the patterns that have it, and for each pattern its rules.
    wild: Vec<Vec<Vec<usize>>>,
    /// The first is the root.
    nodes: Vec<Node>,
}

#[derive(Clone, Debug, Default)]
struct Node {
    /// The outline in `wild` that ends here, or that is the only one to come this far.
    pattern: Option<usize>,
    /// In order.
    after_byte: Vec<(u8, usize)>,
    /// For `?` and `[...]`.
    after_choice: Vec<(Part, usize)>,
    after_star: Option<usize>,
}

impl Lookup {
    pub fn new<'a>(rules: impl Iterator<Item = (usize, &'a Rule)>) -> Self {
        let (mut lookup, mut wild) = (Self::default(), Vec::new());
        for (position, rule) in rules {
            match &rule.pattern {
                Pattern::Literal(name) => {
                    lookup.literal.entry(name.clone()).or_default().push(position)
                }
                Pattern::Wild(parts) => wild.push((parts.as_slice(), position)),
            }
        }
        wild.sort_unstable();
        let sets = most_used_sets(wild.iter().flat_map(|(parts, _)| *parts));
        let mut by_outline = BTreeMap::<Vec<&Part>, Vec<Vec<usize>>>::new();
        for same in wild.chunk_by(|first, second| first.0 == second.0) {
            let outline = same[0].0.iter().map(|part| match part {
                Part::OneOf(_) if !sets.contains(&part) => &Part::AnyByte,
                _ => part,
            });
            let positions = same.iter().map(|(_, position)| *position).collect();
            by_outline.entry(outline.collect()).or_default().push(positions);
        }
        lookup.nodes = tree(&Vec::from_iter(by_outline.keys().map(Vec::as_slice)));
        lookup.wild = by_outline.into_values().collect();
        lookup
    }

    pub fn literals(&self) -> impl Iterator<Item = &[u8]> {
        self.literal.keys().map(Vec::as_slice)
    }

    /// For each pattern that matches, the rules that have it, in order.
    pub fn matching(&self, rules: &[Rule], text: &str) -> Vec<&[usize]> {
        let wild = self.candidates(text).into_iter().flat_map(|outline| &self.wild[outline]);
        let wild = wild.filter(move |same| rules[same[0]].pattern.matches(text));
        self.literal.get(text.as_bytes()).into_iter().chain(wild).map(Vec::as_slice).collect()
    }

    fn candidates(&self, text: &str) -> Vec<usize> {
        if self.wild.is_empty() {
            return Vec::new();
        }
        let mut found = Vec::new();
        // A node after a `*` stays open for the rest of the name. Others last for one byte.
        let (mut stars, mut seen_stars) = (Vec::new(), HashSet::new());
        let (mut reached, mut next) = (vec![&self.nodes[0]], Vec::new());
        for byte in text.bytes().map(Some).chain([None]) {
            for node in &reached {
                found.extend(node.pattern);
                if let Some(star) = node.after_star.filter(|star| seen_stars.insert(*star)) {
                    found.extend(self.nodes[star].pattern);
                    stars.push(&self.nodes[star]);
                }
            }
            let Some(byte) = byte else { break };
            for node in reached.drain(..).chain(stars.iter().copied()) {
                if let Ok(at) = node.after_byte.binary_search_by_key(&byte, |edge| edge.0) {
                    next.push(&self.nodes[node.after_byte[at].1]);
                }
                for (part, child) in &node.after_choice {
                    if part.takes(byte) {
                        next.push(&self.nodes[*child]);
                    }
                }
            }
            std::mem::swap(&mut reached, &mut next);
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

/// In a pattern's outline, any other set stands as `?`.
fn most_used_sets<'a>(parts: impl Iterator<Item = &'a Part>) -> Vec<&'a Part> {
    let mut uses = BTreeMap::<_, usize>::new();
    for set in parts.filter(|part| matches!(part, Part::OneOf(_))) {
        *uses.entry(set).or_default() += 1;
    }
    let mut sets = Vec::from_iter(uses.keys().copied());
    sets.sort_by_cached_key(|set| Reverse(uses[set]));
    sets.truncate(MOST_SETS);
    sets
}

/// A node that has yet to get its children.
struct Branch {
    node: usize,
    patterns: Range<usize>,
    /// How many parts those patterns share.
    depth: usize,
}

/// `patterns` are in order, and all differ.
fn tree(patterns: &[&[&Part]]) -> Vec<Node> {
    let mut nodes = vec![Node::default()];
    let mut open = vec![Branch { node: 0, patterns: 0..patterns.len(), depth: 0 }];
    while let Some(Branch { node, patterns: mut rest, depth }) = open.pop() {
        if rest.len() == 1 || (!rest.is_empty() && patterns[rest.start].len() == depth) {
            nodes[node].pattern = rest.next();
        }
        while !rest.is_empty() {
            let (part, child) = (patterns[rest.start][depth], nodes.len());
            let alike = patterns[rest.clone()].partition_point(|other| other[depth] == part);
            match part {
                Part::Byte(byte) => nodes[node].after_byte.push((*byte, child)),
                Part::AnyBytes => nodes[node].after_star = Some(child),
                choice => nodes[node].after_choice.push((choice.clone(), child)),
            }
            nodes.push(Node::default());
            let patterns = rest.start..rest.start + alike;
            open.push(Branch { node: child, patterns, depth: depth + 1 });
            rest.start += alike;
        }
    }
    nodes
}
