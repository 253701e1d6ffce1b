//! The lines of a call tree or a flat profile.

use serde::Serialize;

use super::walk::Sums;
use crate::tree::Tree;
use crate::{Error, Metric, Profile, Region, Scope, Values, by_region};

#[derive(Clone, Serialize)]
pub(super) struct Line<'a> {
    /// The position of its call path in a tree, else of its region.
    #[serde(skip)]
    pub key: usize,
    pub name: &'a str,
    pub file: &'a str,
    pub first_line: Option<u32>,
    /// The heaviest, or else the first.
    pub line: Option<u32>,
    /// The function that holds an OpenMP region.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_function: Option<String>,
    pub paradigm: &'a str,
    #[serde(flatten)]
    pub position: Option<TreePosition<'a>>,
    /// Negative in the difference of two profiles.
    pub visits: Option<i64>,
    pub inclusive: f64,
    pub exclusive: f64,
    pub throttled: bool,
    #[serde(skip)]
    pub sampled: bool,
    #[serde(skip)]
    pub script_place: Option<String>,
    /// Of the inclusive value in a tree, else of the exclusive. None with one rank.
    pub imbalance: Option<Imbalance>,
    /// Their values are part of this line's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inlined: Vec<Inlined>,
}

#[derive(Clone, Serialize)]
pub(super) struct Inlined {
    pub name: String,
    pub file: String,
    pub first_line: Option<u32>,
    pub line: Option<u32>,
    /// In a tree, 1 more than that of the inlined function before it that holds it. Else 1.
    pub depth: usize,
    #[serde(flatten)]
    pub sums: Sums,
}

#[derive(Clone, Copy, Serialize)]
pub(super) struct TreePosition<'a> {
    pub id: u32,
    pub parent: Option<u32>,
    pub depth: usize,
    pub parameters: &'a [crate::Parameter],
}

/// Over the ranks, each with the sum of its threads.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Imbalance {
    pub min: f64,
    pub mean: f64,
    pub max: f64,
    pub max_rank: u64,
    pub max_over_mean: f64,
}

/// One process's part of a line.
#[derive(Clone, Copy, Default)]
struct Share {
    visits: f64,
    inclusive: f64,
    exclusive: f64,
}

pub(super) struct Reader<'a> {
    profile: &'a Profile,
    visits: Option<Values<'a>>,
    pub inclusive: Values<'a>,
    exclusive: Values<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(profile: &'a Profile, metric: &str) -> Result<Self, Error> {
        Ok(Self {
            profile,
            visits: profile.numbers(Metric::VISITS, Scope::Exclusive).ok(),
            inclusive: profile.numbers(metric, Scope::Inclusive)?,
            exclusive: profile.spent(metric, Scope::Exclusive)?,
        })
    }

    fn add(
        &mut self,
        path: usize,
        with_inclusive: bool,
        shares: &mut [Share],
    ) -> Result<(), Error> {
        let name = &self.exclusive.metric().name;
        let visits = self.visits.as_mut().map(|values| values.row(path)).transpose()?;
        let inclusive = with_inclusive.then(|| self.inclusive.row(path)).transpose()?;
        let exclusive = self.exclusive.row(path)?;
        for (at, location) in self.profile.definitions().locations.iter().enumerate() {
            let share = &mut shares[location.process];
            share.visits += visits.map_or(0.0, |row| row.numbers()[at]);
            share.inclusive += inclusive.map_or(0.0, |row| row.numbers()[at]);
            share.exclusive += exclusive.numbers()[at];
            if !share.exclusive.is_finite() {
                return Err(self.profile.not_a_number(name, path));
            }
        }
        Ok(())
    }

    pub fn flat(&mut self) -> Result<Vec<Line<'a>>, Error> {
        let (profile, has_visits) = (self.profile, self.visits.is_some());
        let definitions = profile.definitions();
        let outermost = by_region::outermost(definitions);
        let mut lines = Vec::new();
        let add = |path: usize, shares: &mut [Share]| self.add(path, outermost[path], shares);
        by_region::fold(definitions, definitions.processes.len(), add, |region, shares| {
            lines.push(line(
                profile,
                region,
                &definitions.regions[region],
                None,
                shares,
                has_visits,
            ));
        })?;
        lines.sort_by(|a, b| b.exclusive.total_cmp(&a.exclusive));
        Ok(lines)
    }

    /// In the order of the call paths.
    pub fn tree(&mut self) -> Result<Vec<Line<'a>>, Error> {
        let profile = self.profile;
        let definitions = profile.definitions();
        let mut lines: Vec<Line> = Vec::with_capacity(definitions.call_paths.len());
        let mut shares = vec![Share::default(); definitions.processes.len()];
        for (id, path) in definitions.call_paths.iter().enumerate() {
            shares.fill(Share::default());
            self.add(id, true, &mut shares)?;
            let above = path.parent.and_then(|parent| lines[parent].position);
            let position = TreePosition {
                id: profile.call_path_id(id),
                parent: above.map(|parent| parent.id),
                depth: above.map_or(0, |parent| parent.depth + 1),
                parameters: &path.parameters,
            };
            let region = &definitions.regions[path.region];
            lines.push(line(profile, id, region, Some(position), &shares, self.visits.is_some()));
        }
        Ok(lines)
    }
}

/// The lines of a tree, each before what it calls. One that is not shown hides its callees.
pub(super) fn largest_first<'a>(
    tree: &Tree,
    lines: &[Line<'a>],
    is_shown: impl Fn(&Line) -> bool,
) -> Vec<Line<'a>> {
    let smallest_first = |ids: &mut dyn Iterator<Item = usize>| {
        let mut ids: Vec<usize> = ids.filter(|id| is_shown(&lines[*id])).collect();
        ids.sort_by(|a, b| lines[*a].inclusive.total_cmp(&lines[*b].inclusive).then(b.cmp(a)));
        ids
    };
    let (mut waiting, mut ordered) = (smallest_first(&mut tree.roots()), Vec::new());
    while let Some(id) = waiting.pop() {
        ordered.push(lines[id].clone());
        waiting.extend(smallest_first(&mut tree.children(id)));
    }
    ordered
}

fn line<'a>(
    profile: &Profile,
    key: usize,
    region: &'a Region,
    position: Option<TreePosition<'a>>,
    shares: &[Share],
    has_visits: bool,
) -> Line<'a> {
    let sum = |part: fn(&Share) -> f64| shares.iter().map(part).sum::<f64>();
    let ranks = shares.iter().enumerate().filter(|(process, _)| profile.shares_work(*process));
    let ranks = ranks.map(|(process, share)| {
        let value = if position.is_some() { share.inclusive } else { share.exclusive };
        (value, profile.definitions().processes[process].rank)
    });
    Line {
        key,
        name: &region.name,
        file: &region.file,
        first_line: region.first_line,
        line: region.first_line,
        in_function: None,
        paradigm: &region.paradigm,
        position,
        visits: (has_visits && !region.is_sampled())
            .then(|| sum(|share| share.visits).round() as i64),
        inclusive: sum(|share| share.inclusive),
        exclusive: sum(|share| share.exclusive),
        throttled: region.is_throttled(),
        sampled: region.is_sampled(),
        script_place: region.script_place(),
        // A lower bound says nothing about balance: each rank stops measuring at its own time.
        imbalance: Imbalance::new(ranks).filter(|_| !region.is_throttled()),
        inlined: Vec::new(),
    }
}

impl Imbalance {
    fn new(ranks: impl Iterator<Item = (f64, u64)>) -> Option<Self> {
        let (mut count, mut sum, mut min, mut largest) =
            (0.0, 0.0, f64::INFINITY, (f64::NEG_INFINITY, 0));
        for (value, rank) in ranks {
            (count, sum, min) = (count + 1.0, sum + value, value.min(min));
            if value > largest.0 {
                largest = (value, rank);
            }
        }
        let (mean, (max, max_rank)) = (sum / count, largest);
        (count > 1.0 && mean > 0.0).then(|| Self {
            min,
            mean,
            max,
            max_rank,
            max_over_mean: max / mean,
        })
    }
}
