//! What a strategy sees of a pass. It gets no caveats, so it gets no number that is cut short.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_experiment::PassRecord;
use perfrig_sdk::PassSummary;

use super::Recording;

/// A value of one rank.
#[derive(Clone, Copy)]
pub enum Share {
    /// The ranks' add up.
    Amount(f64),
    /// Their mean stands for them.
    Level(f64),
    CutShort,
}

/// The values of the ranks so far, by name.
#[derive(Default)]
pub struct Shares(BTreeMap<String, Vec<Share>>);

impl Shares {
    pub fn add(&mut self, recording: &Recording) {
        for (name, share) in recording.shares() {
            self.0.entry(name).or_default().push(share);
        }
    }

    pub fn summarise(&self, pass: &PassRecord) -> PassSummary {
        let columns = pass.outcomes().flat_map(|it| &it.series).flat_map(|series| {
            let cut_short = series.columns.iter().filter(|column| column.until.is_some());
            cut_short.map(|column| format!("{}.{}", series.name, column.name))
        });
        let cut_short: BTreeSet<_> = columns.collect();
        let join = |(name, shares): (&String, &Vec<Share>)| {
            let part = |share: &Share| match share {
                Share::Amount(value) => Some(*value),
                Share::Level(value) => Some(value / shares.len() as f64),
                Share::CutShort => None,
            };
            Some((name.clone(), shares.iter().map(part).sum::<Option<f64>>()?))
        };
        let mut summary = PassSummary::default();
        summary.pass = pass.plan.clone();
        (summary.exit, summary.wall_seconds) = (pass.exit(), pass.wall_seconds());
        if pass.missing_ranks().is_empty() {
            let whole = self.0.iter().filter(|(name, _)| !cut_short.contains(*name));
            summary.values = whole.filter_map(join).collect();
        }
        summary
    }
}
