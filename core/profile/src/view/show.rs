//! One metric as a call tree or a flat profile, with its imbalance over the ranks.

use perfrig_sdk::RegionSummary;
use serde::Serialize;

use super::columns::Total;
use super::inlined::{Nodes, Row};
use super::lines::{Line, Reader, largest_first};
use super::stacks::{Stacks, WithWaits};
use super::waits::{WaitedFor, waited_for};
use super::walk::{Sums, Walk};
use crate::overhead::calibrated_cost;
use crate::{Error, Metric, Profile, Scope};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    #[default]
    Tree,
    Flat,
}

#[derive(Clone, Debug, Default)]
pub struct ViewOptions {
    pub layout: Layout,
    /// By default time, or else the first metric whose values add up, and then the waits.
    pub metric: Option<String>,
    /// Hides lines with a smaller share: of the inclusive value in a tree, else of the exclusive.
    pub min_percent: f64,
    /// The number of levels of a tree to show.
    pub depth: Option<usize>,
}

#[derive(Serialize)]
pub struct View<'a> {
    pub(super) layout: Layout,
    #[serde(flatten)]
    pub(super) total: Total<'a>,
    pub(super) processes: usize,
    #[serde(skip)]
    pub(super) has_imbalance: bool,
    pub(super) threads: usize,
    pub(super) seconds_per_visit: Option<f64>,
    pub(super) samples: Option<u64>,
    pub(super) caveats: Vec<String>,
    pub(super) hidden_lines: usize,
    /// Largest first. In a tree, each is followed by what it calls.
    pub(super) lines: Vec<Line<'a>>,
    #[serde(skip)]
    pub(super) rows: Vec<Row>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) waited_for: Option<Vec<WaitedFor>>,
}

/// The regions that were called, by falling own time. A recursive call counts once.
pub fn region_summary(profile: &Profile) -> Result<Vec<RegionSummary>, Error> {
    if profile.definitions().samples().is_none() {
        profile.numbers(Metric::VISITS, Scope::Exclusive)?;
    }
    let lines = Reader::new(profile, Metric::TIME)?.flat()?.into_iter().map(|line| {
        let mut region = RegionSummary::default();
        (region.name, region.paradigm) = (line.name.into(), line.paradigm.into());
        region.visits = line.visits.unwrap_or_default().max(0) as u64;
        // Rounding leaves crumbs where a region has no time of its own.
        (region.seconds, region.own_seconds) = (line.inclusive, line.exclusive.max(0.0));
        (region.throttled, region.sampled) = (line.throttled, line.sampled);
        region.script_place = line.script_place;
        region
    });
    Ok(lines.collect())
}

impl<'a> View<'a> {
    pub fn new(profile: &'a Profile, options: &ViewOptions) -> Result<WithWaits<Self>, Error> {
        let stacks = Stacks::of_metric(profile, options.metric.as_deref())?;
        stacks.view(|walk| Self::of(profile, &stacks, walk, options))
    }

    fn of(
        profile: &'a Profile,
        stacks: &Stacks,
        walk: &Walk,
        options: &ViewOptions,
    ) -> Result<Self, Error> {
        let (definitions, is_tree) = (profile.definitions(), options.layout == Layout::Tree);
        let mut reader = Reader::new(profile, &walk.metric.name)?;
        let Metric { name, unit, .. } = reader.inclusive.metric();
        let mut total = 0.0;
        for root in profile.tree().roots() {
            total += reader.inclusive.total(root)?.numbers()[0];
        }
        let least = total.abs() * options.min_percent / 100.0;
        let levels = options.depth.unwrap_or(usize::MAX);
        let (is_of_waits, has_waits) =
            (name == Metric::WAIT_TIME, profile.has_metric(Metric::WAIT_TIME));
        // Paths that only waited are no part of the other views, nor the reverse.
        let belongs = |line: &Line| {
            !has_waits || line.inclusive != 0.0 || !is_of_waits && line.visits.unwrap_or(0) != 0
        };

        let mut lines = if is_tree { reader.tree() } else { reader.flat() }?;
        let all_lines = lines.iter().filter(|line| belongs(line)).count();
        let depth = |line: &Line| line.position.map_or(0, |position| position.depth);
        if is_tree {
            let is_shown = |line: &Line| {
                belongs(line) && line.inclusive.abs() >= least && depth(line) < levels
            };
            lines = largest_first(profile.tree(), &lines, is_shown);
        } else {
            lines.retain(|line| belongs(line) && line.exclusive.abs() >= least);
        }
        lines
            .iter_mut()
            .for_each(|line| line.in_function = walk.holders.of(line.name).map(Into::into));
        let nodes = stacks.has_places().then(|| Nodes::new(walk, definitions, is_tree));
        let rows =
            nodes.unwrap_or_default().arrange(walk.model, &mut lines, |holder, sums: Sums| {
                let value = if is_tree { sums.inclusive } else { sums.exclusive };
                let is_shown =
                    walk.exceeds(value, options.min_percent / 100.0) && depth(holder) + 1 < levels;
                is_shown.then_some(value)
            });

        // The first view has said them.
        let is_first = stacks.model.metrics[stacks.metrics[0]].name == *name;
        let mut caveats = if is_first { definitions.caveats() } else { Vec::new() };
        if name == Metric::TIME && profile.has_idle_time() {
            caveats.push(format!("the time is without that of {}", Metric::IDLE_THREADS));
        }
        Ok(Self {
            layout: options.layout,
            total: Total { metric: name, unit, total },
            processes: profile.rank_count(),
            has_imbalance: (0..definitions.processes.len())
                .filter(|process| profile.shares_work(*process))
                .count()
                > 1,
            threads: definitions.locations.len(),
            seconds_per_visit: calibrated_cost(profile)?,
            samples: definitions.samples(),
            caveats,
            hidden_lines: all_lines - lines.len(),
            lines,
            rows,
            waited_for: is_of_waits.then(|| waited_for(walk, options.min_percent / 100.0)),
        })
    }
}
