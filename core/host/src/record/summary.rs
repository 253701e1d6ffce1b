//! What a strategy sees of a pass. It gets no caveats, so it gets no number that is cut short.

use std::collections::BTreeMap;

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

pub fn summarise(pass: &PassRecord, recordings: &[Recording]) -> PassSummary {
    let mut shares: BTreeMap<String, Vec<Share>> = BTreeMap::new();
    for (name, share) in recordings.iter().flat_map(Recording::shares) {
        shares.entry(name).or_default().push(share);
    }
    let join = |(name, shares): (String, Vec<Share>)| {
        let part = |share: &Share| match share {
            Share::Amount(value) => Some(*value),
            Share::Level(value) => Some(value / shares.len() as f64),
            Share::CutShort => None,
        };
        Some((name, shares.iter().map(part).sum::<Option<f64>>()?))
    };
    let mut summary = PassSummary::default();
    summary.pass = pass.plan.clone();
    (summary.exit, summary.wall_seconds) = (pass.exit(), pass.wall_seconds());
    if pass.missing_ranks().is_empty() {
        summary.values = shares.into_iter().filter_map(join).collect();
    }
    summary
}
