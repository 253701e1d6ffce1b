use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use perfrig_experiment::privacy::Limit;
use perfrig_experiment::{COUNTERS_FILE, EXPERIMENT_FILE, FILES_DIRECTORY, INPUTS_DIRECTORY};
use perfrig_experiment::{PASSES_DIRECTORY, REPORT_FILE, REPRODUCE_FILE, SERIES_FILE, TRACE_FILE};
use perfrig_machine::entries;
use perfrig_parallel::OTF2_FILES;
use perfrig_profile::PROFILE_FILE;
use rustix::fs::{FallocateFlags, fallocate};

use crate::Error;

/// Holds what is not yet in its final form. Making it claims the directory.
pub(super) const JOURNAL_DIRECTORY: &str = "journal";
const SCOREP_DIRECTORY: &str = "scorep";

pub(super) const OWN_NAMES: [&str; 14] = [
    OTF2_FILES[2],
    OTF2_FILES[1],
    TRACE_FILE,
    INPUTS_DIRECTORY,
    SCOREP_DIRECTORY,
    PROFILE_FILE,
    EXPERIMENT_FILE,
    SERIES_FILE,
    COUNTERS_FILE,
    REPRODUCE_FILE,
    REPORT_FILE,
    PASSES_DIRECTORY,
    FILES_DIRECTORY,
    JOURNAL_DIRECTORY,
];

const RESERVE_FILE: &str = "reserve";
/// Space set aside, so that a program that fills the disk still gets its results.
const RESERVE_BYTES: u64 = 320 << 10;
/// The part of it that is kept for the JSON files.
const JSON_RESERVE_BYTES: u64 = 128 << 10;

/// Frees all but the JSON files' part of the reserve that lies beside a journal.
pub fn release_reserve(journal: &Path) {
    let reserve = File::options().write(true).open(journal.with_file_name(RESERVE_FILE));
    let _ = reserve.and_then(|file| file.set_len(JSON_RESERVE_BYTES));
}

/// Fails as a measurement into `path` would, and leaves nothing behind.
pub fn check_output(path: &Path) -> Result<(), Error> {
    Directory::claim(path).map(|directory| directory.give_up())
}

pub(super) fn numbered(name: &str, number: u32) -> PathBuf {
    if number == 1 { name.into() } else { format!("{name}_{number}").into() }
}

pub struct Directory {
    /// As the user would write it.
    pub shown: PathBuf,
    pub path: PathBuf,
    created: bool,
    /// Whether something that was measured could not be kept.
    pub lacks_results: bool,
}

impl Directory {
    pub fn existing(path: &Path) -> Self {
        Self { shown: path.into(), path: path.into(), created: false, lacks_results: false }
    }

    /// Claims `path`, which may exist if it holds none of an experiment's files.
    pub fn claim(path: &Path) -> Result<Self, Error> {
        let occupied = |name| Error::occupied(path, name);
        if let Some(name) =
            OWN_NAMES.into_iter().find(|name| path.join(name).symlink_metadata().is_ok())
        {
            return Err(occupied(name));
        }
        let created = !path.exists();
        fs::create_dir_all(path)
            .map_err(|source| Error::Unwritable { path: path.into(), source })?;
        Self::take(path, created).map_err(|source| match source.kind() {
            io::ErrorKind::AlreadyExists => occupied(JOURNAL_DIRECTORY),
            _ => Error::Unwritable { path: path.into(), source },
        })
    }

    /// Makes `name`, or if that exists `name_2`, `name_3` and so on.
    pub fn create_numbered(name: &str) -> Result<Self, Error> {
        let mut number = 1;
        loop {
            let path = numbered(name, number);
            match fs::create_dir(&path).and_then(|()| Self::take(&path, true)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                result => return result.map_err(|source| Error::Unwritable { path, source }),
            }
        }
    }

    /// One that several ranks have claimed together. It goes if it is left empty.
    pub(super) fn joined(shown: &Path) -> io::Result<Self> {
        Ok(Self { path: std::path::absolute(shown)?, created: true, ..Self::existing(shown) })
    }

    fn take(shown: &Path, created: bool) -> io::Result<Self> {
        let directory = Self { created, ..Self::joined(shown)? };
        fs::create_dir(directory.journals())?;
        Ok(directory)
    }

    /// Where one of several passes has its files.
    pub fn pass(&self, number: usize) -> PathBuf {
        self.path.join(PASSES_DIRECTORY).join(number.to_string())
    }

    pub fn journals(&self) -> PathBuf {
        self.path.join(JOURNAL_DIRECTORY)
    }

    pub fn journal(&self, pass: usize, rank: u32) -> PathBuf {
        self.journals().join(format!("{pass}.{rank}"))
    }

    /// What the wrappers of a pass are to do.
    pub fn instructions(&self, pass: usize) -> PathBuf {
        self.journals().join(format!("instructions-{pass}"))
    }

    /// The rank that creates this file records what belongs to the node.
    pub fn node_claim(&self, pass: usize, node: &str) -> PathBuf {
        self.journals().join(format!("node-{pass}-{node}"))
    }

    /// The nodes on which a rank of the pass has begun.
    pub fn claimed_nodes(&self, pass: usize) -> BTreeSet<String> {
        let (prefix, names) = (format!("node-{pass}-"), entries(self.journals()));
        names.iter().filter_map(|(name, _)| Some(name.strip_prefix(&prefix)?.into())).collect()
    }

    /// Takes what other tools have written out of the journals' sight, and keeps it closed.
    pub fn bring_out_private(&self) -> Result<(), perfrig_experiment::Error> {
        for (name, closed) in
            entries(self.journals().join(perfrig_sdk::PassContext::PRIVATE_DIRECTORY))
        {
            let path = self.path.join(name);
            let moved = Limit::OWNER_ONLY.narrow(&closed).and_then(|()| fs::rename(&closed, &path));
            moved.map_err(|source| perfrig_experiment::Error::Write { path, source })?;
        }
        Ok(())
    }

    pub fn merged_profile(&self, pass: usize) -> PathBuf {
        self.journals().join(format!("profile-{pass}"))
    }

    /// The journals of one pass or of all, in the order of passes and ranks.
    pub fn list_journals(&self, only: Option<usize>) -> Vec<PathBuf> {
        let numbered = |(name, path): (String, PathBuf)| {
            let (pass, rank) = name.split_once('.')?;
            Some((pass.parse::<usize>().ok()?, rank.parse::<u32>().ok()?, path))
        };
        let mut journals: Vec<_> =
            entries(self.journals()).into_iter().filter_map(numbered).collect();
        journals.retain(|(pass, _, _)| only.is_none_or(|wanted| wanted == *pass));
        journals.sort();
        journals.into_iter().map(|(_, _, path)| path).collect()
    }

    /// Their sizes, added up.
    pub fn journal_bytes(&self) -> u64 {
        let journals = self.list_journals(None);
        journals.iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum()
    }

    /// Where plugins leave files during a pass.
    pub fn plugin_files(&self, pass: usize) -> PathBuf {
        self.journals().join(format!("files-{pass}"))
    }

    fn reserve_file(&self) -> PathBuf {
        self.journals().join(RESERVE_FILE)
    }

    /// Not every file system can do this, and the measurement does not depend on it.
    pub fn reserve_space(&self) {
        if let Ok(file) = File::create(self.reserve_file()) {
            let reserve = |bytes| fallocate(&file, FallocateFlags::empty(), 0, bytes).is_ok();
            let _ = reserve(RESERVE_BYTES) || reserve(JSON_RESERVE_BYTES);
        }
    }

    pub fn free_space_for_series(&self) {
        release_reserve(&self.reserve_file());
    }

    pub fn free_space_for_json(&self) {
        let _ = fs::remove_file(self.reserve_file());
    }

    pub fn remove_journals(&self) {
        self.kept_elsewhere().iter().for_each(|kept| _ = fs::remove_file(kept));
        let linked = fs::read_link(self.journals()).ok();
        let _ = fs::remove_dir_all(self.journals());
        // Only what a meeting of ranks has made, whatever else a link may lead to.
        let prefix = format!(".{JOURNAL_DIRECTORY}-");
        let is_own = |name: &&str| name.starts_with(&prefix) && !name.contains('/');
        if let Some(name) = linked.as_deref().and_then(Path::to_str).filter(is_own) {
            let _ = fs::remove_dir_all(self.path.join(name));
        }
    }

    /// Undoes the claim, when nothing was measured.
    pub fn give_up(&self) {
        self.remove_journals();
        let _ = fs::remove_dir_all(self.path.join(INPUTS_DIRECTORY));
        for name in [EXPERIMENT_FILE, REPRODUCE_FILE] {
            let _ = fs::remove_file(self.path.join(name));
        }
        if self.created {
            let _ = fs::remove_dir(&self.path);
        }
    }
}
