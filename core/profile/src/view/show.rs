//! One metric as a call tree or a flat profile, with its imbalance over the ranks.

use perfrig_sdk::RegionSummary;
use serde::Serialize;

use super::lines::{Line, Reader};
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
    /// By default time, or else the first metric whose values add up.
    pub metric: Option<String>,
    /// Hides lines with a smaller share: of the inclusive value in a tree, else of the exclusive.
    pub min_percent: f64,
    /// The number of levels of a tree to show.
    pub depth: Option<usize>,
}

#[derive(Serialize)]
pub struct View<'a> {
    pub(super) layout: Layout,
    pub(super) metric: &'a str,
    pub(super) unit: &'a str,
    pub(super) total: f64,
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
        region
    });
    Ok(lines.collect())
}

pub(crate) fn default_metric(profile: &Profile) -> &str {
    let names = profile.definitions().metrics.iter().map(|metric| metric.name.as_str());
    let usable = |name: &&str| profile.numbers(name, Scope::Exclusive).is_ok();
    [Metric::TIME].into_iter().chain(names).find(usable).unwrap_or(Metric::TIME)
}

impl<'a> View<'a> {
    pub fn new(profile: &'a Profile, options: &ViewOptions) -> Result<Self, Error> {
        let definitions = profile.definitions();
        let mut reader = Reader::new(
            profile,
            options.metric.as_deref().unwrap_or_else(|| default_metric(profile)),
        )?;
        let Metric { name, unit, .. } = reader.inclusive.metric();
        let mut total = 0.0;
        for root in profile.tree().roots() {
            total += reader.inclusive.total(root)?.numbers()[0];
        }
        let least = total.abs() * options.min_percent / 100.0;
        let (mut lines, all_lines);
        if options.layout == Layout::Flat {
            lines = reader.flat()?;
            all_lines = lines.len();
            lines.retain(|line| line.exclusive.abs() >= least);
        } else {
            lines = reader.tree(least, options.depth.unwrap_or(usize::MAX))?;
            all_lines = definitions.call_paths.len();
        }
        let mut caveats = definitions.caveats();
        if name == Metric::TIME && profile.has_idle_time() {
            caveats.push(format!("the time is without that of {}", Metric::IDLE_THREADS));
        }
        Ok(Self {
            layout: options.layout,
            metric: name,
            unit,
            total,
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
        })
    }
}
