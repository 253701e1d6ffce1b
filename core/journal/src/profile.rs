//! Makes one profile of a pass's ranks.

use std::fs::File;
use std::path::Path;

use perfrig_experiment::{CallPaths, Durability, Error, PassRecord, replace_file};
use perfrig_profile::{
    Accounts, Merge, Overhead, Profile, RankFile, marks, name_ranks, region_summary,
};
use perfrig_sdk::RegionSummary;

use crate::directory::Directory;
use crate::parallel::add_waits;
use crate::rank_profile::{SavedParts, profile_file};

/// A link may lead to another node's disk. Merging then fails, and can be tried again.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn rank_files(directory: &Directory, pass: &PassRecord) -> Vec<RankFile> {
    let files = pass.ranks.iter().map(|rank| {
        let path = profile_file(&directory.journal(pass.number, rank.rank));
        RankFile { rank: rank.rank, node: rank.node.clone(), path }
    });
    files.filter(|file| exists(&file.path)).collect()
}

/// Gives each rank that was killed the profile that its saved parts allow.
pub fn complete_ranks(directory: &Directory, pass: &mut PassRecord) -> Result<(), Error> {
    let mut saved = None;
    for rank in &mut pass.ranks {
        let journal = directory.journal(pass.number, rank.rank);
        if !exists(&profile_file(&journal)) {
            let profile = saved
                .get_or_insert_with(|| SavedParts::list(directory))
                .complete(&journal, &pass.plan)?;
            rank.instrumented |= profile.is_some_and(|profile| profile.details.exact.is_some());
        }
    }
    Ok(())
}

/// Leaves the profile in the journal directory, if the ranks have enough for one.
pub fn merge_profiles(directory: &Directory, pass: &mut PassRecord) -> Result<(), Error> {
    complete_ranks(directory, pass)?;
    add_waits(directory, pass)?;
    let mut accounts = Accounts::default();
    let merged =
        merge_with(directory, pass, &[], &directory.merged_profile(pass.number), &mut accounts);
    let mean =
        pass.ranks.iter().map(|rank| rank.wall_seconds).sum::<f64>() / pass.ranks.len() as f64;
    pass.account = accounts.mean(Some([pass.wall_seconds(), mean]));
    merged
}

/// Writes a pass's profile with the counters of the passes in `counted`.
pub fn merge_with(
    directory: &Directory,
    pass: &PassRecord,
    counted: &[&PassRecord],
    path: &Path,
    accounts: &mut Accounts,
) -> Result<(), Error> {
    let (files, mut missing) = (rank_files(directory, pass), pass.missing_ranks());
    let lacks_file = |rank: &u32| files.binary_search_by_key(rank, |file| file.rank).is_err();
    missing.extend(pass.ranks.iter().map(|rank| rank.rank).filter(lacks_file));
    let missing = name_ranks(&missing).map(|ranks| format!("{ranks} left no call paths"));
    let counted: Vec<_> = counted.iter().map(|pass| rank_files(directory, pass)).collect();
    let failed = |source| Error::Write { path: path.into(), source };
    let Some(mut merge) = Merge::of(&files, missing, accounts).map_err(failed)? else {
        return Ok(());
    };
    counted.iter().try_for_each(|run| merge.add_counters(run)).map_err(failed)?;
    replace_file(path, Durability::Synced, |draft| {
        merge.write(File::create(draft)?, &directory.journals())
    })
}

pub fn overview(file: &Path) -> Result<CallPaths, perfrig_profile::Error> {
    let profile = Profile::open(file)?;
    let definitions = profile.definitions();
    let overhead = definitions.samples().is_none().then(|| Overhead::of(&profile)).transpose()?;
    let regions = region_summary(&profile)?;
    let seconds = |is_in: fn(&&RegionSummary) -> bool| {
        regions.iter().filter(is_in).fold(0.0, |sum, summary| sum + summary.own_seconds)
    };
    let said = |mark: &str| definitions.attributes.get(mark).cloned();
    let missed_seconds =
        said(marks::MISSED_SECONDS).and_then(|text| text.parse().ok()).unwrap_or(0.0);
    Ok(CallPaths {
        samples: definitions.samples(),
        added_samples: definitions.added_samples(),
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
