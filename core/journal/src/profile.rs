//! Makes one profile of a pass's ranks.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use perfrig_experiment::{CallPaths, Durability, Error, PassRecord, replace_file};
use perfrig_machine::cpus;
use perfrig_profile::{Overhead, Profile, marks, region_summary};
use perfrig_runtime::{RankFile, has_samples, merge};
use perfrig_sdk::RegionSummary;

use super::Directory;
use crate::format::beside;

/// Fewer say nothing about where the time went.
pub const FEWEST_SAMPLES: u64 = 20;

/// Where a rank leaves its call paths.
pub fn calls_file(journal: &Path) -> PathBuf {
    beside(journal, ".calls")
}

/// The same, for those that it has sampled.
pub fn samples_file(journal: &Path) -> PathBuf {
    beside(journal, ".samples")
}

/// Waits for the guards of ranks that were killed, as long as their files keep coming.
pub fn await_calls(mut journals: Vec<PathBuf>, timeout: Duration) {
    let mut latest = Instant::now();
    while let Some(journal) = journals.last() {
        if calls_file(journal).exists() {
            journals.pop();
            latest = Instant::now();
        } else if latest.elapsed() < timeout {
            std::thread::sleep((latest.elapsed() / 4).max(Duration::from_millis(2)));
        } else {
            return;
        }
    }
}

/// Also gives the ranks that should have one, and have none. Samples are never mixed with visits.
fn rank_files(directory: &Directory, pass: &PassRecord) -> (Vec<RankFile>, BTreeSet<u32>) {
    let (mut files, mut missing) = (Vec::new(), pass.missing_ranks());
    let is_sampled =
        pass.plan.stack_rate.is_some() && !pass.ranks.iter().any(|rank| rank.instrumented);
    let file = if is_sampled { samples_file } else { calls_file };
    for rank in pass.ranks.iter().filter(|rank| rank.instrumented || is_sampled) {
        let path = file(&directory.journal(pass.number, rank.rank));
        // A link may lead to another node's disk. Merging then fails, and can be tried again.
        match path.metadata().or_else(|_| path.symlink_metadata()).map(|metadata| metadata.len()) {
            Ok(0) => {}
            Ok(_) => files.push(RankFile { rank: rank.rank, node: rank.node.clone(), path }),
            Err(_) => missing.extend([rank.rank]),
        }
    }
    if is_sampled && !has_samples(&files, FEWEST_SAMPLES) {
        files.clear();
    }
    (files, missing)
}

/// Leaves the profile in the journal directory, if any rank has one.
pub fn merge_calls(directory: &Directory, pass: &PassRecord) -> Result<(), Error> {
    merge_with(directory, pass, &[], &directory.merged_profile(pass.number))
}

/// Writes a pass's profile with the counters of the passes in `counted`.
pub fn merge_with(
    directory: &Directory,
    pass: &PassRecord,
    counted: &[&PassRecord],
    path: &Path,
) -> Result<(), Error> {
    let (files, missing) = rank_files(directory, pass);
    if files.is_empty() {
        return Ok(());
    }
    let counted: Vec<_> = counted.iter().map(|pass| rank_files(directory, pass).0).collect();
    let missing =
        Vec::from_iter(name_ranks(&missing).map(|ranks| format!("{ranks} left no call paths")));
    replace_file(path, Durability::Synced, |draft| {
        merge(&files, &counted, &missing, File::create(draft)?, &directory.journals())
    })
}

pub fn overview(file: &Path) -> Result<CallPaths, perfrig_profile::Error> {
    let profile = Profile::open(file)?;
    let definitions = profile.definitions();
    let overhead = definitions.samples().is_none().then(|| Overhead::of(&profile)).transpose()?;
    let summary = |region: perfrig_profile::RegionSummary| {
        let mut summary = RegionSummary::default();
        (summary.name, summary.paradigm, summary.visits, summary.throttled) =
            (region.name, region.paradigm, region.visits, region.throttled);
        // Rounding leaves crumbs where a region has no time of its own.
        (summary.seconds, summary.own_seconds) =
            (region.inclusive_seconds, region.exclusive_seconds.max(0.0));
        summary
    };
    let regions: Vec<_> = region_summary(&profile)?.into_iter().map(summary).collect();
    let seconds = |is_in: fn(&&RegionSummary) -> bool| {
        regions.iter().filter(is_in).fold(0.0, |sum, summary| sum + summary.own_seconds)
    };
    let said = |mark: &str| definitions.attributes.get(mark).cloned();
    let missed_seconds =
        said(marks::MISSED_SECONDS).and_then(|text| text.parse().ok()).unwrap_or(0.0);
    Ok(CallPaths {
        samples: definitions.samples(),
        missed_seconds,
        threads: definitions.locations.len(),
        seconds: seconds(|_| true),
        mpi_seconds: seconds(|region| region.paradigm == "mpi"),
        seconds_per_visit: overhead.map_or(0.0, |overhead| overhead.seconds_per_visit),
        calibrated: overhead.is_some_and(|overhead| overhead.calibrated),
        overhead_seconds: overhead.map_or(0.0, |overhead| overhead.seconds),
        throttled: regions.iter().filter(|region| region.throttled).count(),
        filtered: said(marks::FILTERED).and_then(|text| text.parse().ok()),
        incomplete: said(marks::INCOMPLETE),
        caveats: [marks::COLLAPSED, marks::CAVEATS].into_iter().filter_map(said).collect(),
        regions,
    })
}

/// As in "ranks 2-3,7". `None` for none.
pub fn name_ranks(ranks: &BTreeSet<u32>) -> Option<String> {
    let plural = if ranks.len() > 1 { "s" } else { "" };
    (!ranks.is_empty()).then(|| format!("rank{plural} {}", cpus::format(ranks)))
}
