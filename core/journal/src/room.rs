//! Finds an experiment its place as Score-P does: an earlier one there is renamed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Local};
use perfrig_experiment::Experiment;

use crate::Peer;
use crate::directory::{Directory, JOURNAL_DIRECTORY, OWN_NAMES};
use crate::format::beside;
use crate::writers::{Writers, is_recent};

/// `path` for 1, and then `path_2` and so on.
pub fn numbered_path(path: &Path, number: u32) -> PathBuf {
    if number == 1 { path.into() } else { with_ending(path, &format!("_{number}")) }
}

/// A slash at the end of `path` is dropped, or the ending would name something inside it.
fn with_ending(path: &Path, ending: &str) -> PathBuf {
    beside(path.components().as_path(), ending)
}

/// A new name, which is the same for all ranks of a launch.
pub fn dated_name(peer: Option<&Peer>) -> PathBuf {
    let launch = peer.and_then(|peer| peer.launch);
    let form = if launch.is_some() { "%Y%m%d" } else { "%Y%m%d_%H%M" };
    format!("scorep-{}_{}", Local::now().format(form), launch.unwrap_or(std::process::id().into()))
        .into()
}

pub fn holds_experiment(path: &Path) -> bool {
    OWN_NAMES.into_iter().any(|name| path.join(name).symlink_metadata().is_ok())
}

/// Renames the experiment in `path`, unless it is still being written.
///
/// Every rank of a launch may call this. The new name depends on the old directory alone, so a
/// rank that comes second finds it taken, and cannot move the directory that the first has begun.
pub fn set_aside(path: &Path, peer: Option<&Peer>) -> Option<PathBuf> {
    let old = path.metadata().ok().filter(|_| holds_experiment(path))?;
    // The others have passed it by, while this rank was at the launch's previous command.
    let has_begun_in = |place: &Path| {
        let link = fs::read_link(place.join(JOURNAL_DIRECTORY)).ok();
        peer.is_some_and(|peer| link == Some(peer.named(JOURNAL_DIRECTORY)))
    };
    if has_begun_in(path) || has_begun_in(&numbered_path(path, 2)) || is_being_written(path) {
        return None;
    }
    let time = DateTime::<Local>::from(old.modified().ok()?).format("%Y%m%d_%H%M%S");
    let name = with_ending(path, &format!("-{time}_{}", old.ino()));
    fs::rename(path, &name).ok().map(|()| name)
}

fn is_being_written(path: &Path) -> bool {
    let directory = Directory::existing(path);
    let files = directory.list_journals(None).into_iter().chain([directory.journals()]);
    files.filter_map(|file| file.metadata().ok()?.modified().ok()).any(is_recent)
        && !Experiment::read(path)
            .is_ok_and(|earlier| Writers::of(&earlier, &[], &directory) == Writers::Dead)
}
