//! How ranks with no common parent agree on a directory, and on who merges it.
//!
//! Both rest on making a name that must not exist yet. That is atomic on every shared file
//! system, takes no lock, and leaves nothing to wait for.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use perfrig_experiment::Experiment;
use perfrig_machine::entries;

use super::directory::{Directory, JOURNAL_DIRECTORY, OWN_NAMES, numbered};
use crate::{Error, Peer};

/// How much later than the first rank a second one may start, without a warning.
const WAIT_FOR_OTHERS: Duration = Duration::from_secs(3);
/// How often a refused rank looks for the others in that time.
const LOOKS: u32 = 4;
/// Where the size is not known, each rank that is at work has a file in this directory.
const PRESENT: &str = "present";
/// How many directories beside its own a refused rank looks at.
const MOST_NEIGHBOURS: usize = 1000;

/// A directory in which a rank has its place.
pub struct Joined {
    pub directory: Directory,
    /// Whether this rank came first.
    pub is_first: bool,
}

impl Peer {
    /// Joins the other ranks in `path`.
    pub fn join(&self, path: &Path) -> Result<Joined, Error> {
        let unshared = |source| Error::Unshared { path: path.into(), source };
        self.enter(path).map_err(unshared)?.map_err(|name| Error::occupied(path, name))
    }

    /// Joins them in the first of `name`, `name_2` and so on that is free or theirs.
    pub fn join_numbered(&self, name: &str) -> Result<Joined, Error> {
        self.join_first(&|number| numbered(name, number))
    }

    pub fn join_first(&self, name: &dyn Fn(u32) -> PathBuf) -> Result<Joined, Error> {
        let mut number = 1;
        loop {
            let path = name(number);
            match self.join(&path) {
                Err(Error::Occupied { .. }) => number += 1,
                Err(_) if path.is_file() => number += 1,
                result => return result,
            }
        }
    }

    /// The journal directory is a link here, so that making it also says whose it is. The inner
    /// error is the name that stands in the way.
    fn enter(&self, path: &Path) -> io::Result<Result<Joined, &'static str>> {
        let link = path.join(JOURNAL_DIRECTORY);
        let ours = self.named(JOURNAL_DIRECTORY);
        let is_ours = || fs::read_link(&link).is_ok_and(|target| target == ours);
        // Listing it also makes NFS forget which names were missing.
        let names = entries(path);
        let taken = OWN_NAMES.into_iter().find(|own| names.iter().any(|(name, _)| name == own));
        let mut is_first = false;
        if taken.is_none() {
            fs::create_dir_all(path.join(&ours))?;
            if self.size.is_none() {
                fs::create_dir_all(path.join(&ours).join(PRESENT))?;
            }
            is_first = is_new(symlink(&ours, &link))?;
        }
        if !is_ours() {
            if taken.is_none() {
                let _ = fs::remove_dir(path.join(&ours).join(PRESENT));
                let _ = fs::remove_dir(path.join(&ours));
            }
            return Ok(Err(taken.unwrap_or(JOURNAL_DIRECTORY)));
        }
        let directory = Directory::joined(path)?;
        // A rank that has been here already is at its next command.
        let has_place = match is_new(File::create_new(directory.journal(1, self.rank))) {
            Err(error) if error.kind() == ErrorKind::NotFound && !is_ours() => false,
            result => result? && is_ours(),
        };
        if !has_place || self.size.is_none() && !self.sign_in(&directory, is_first)? {
            return Ok(Err(JOURNAL_DIRECTORY));
        }
        Ok(Ok(Joined { directory, is_first }))
    }

    pub(crate) fn named(&self, kind: &str) -> PathBuf {
        format!(".{kind}-{:016x}", self.launch.unwrap_or_default()).into()
    }

    fn presence(&self, directory: &Directory) -> PathBuf {
        directory.journals().join(PRESENT).join(self.rank.to_string())
    }

    /// False if all who had come have left already.
    fn sign_in(&self, directory: &Directory, is_first: bool) -> io::Result<bool> {
        if is_first {
            // It outlasts the journals, and tells a rank that comes too late that others have run.
            File::create(directory.path.join(self.named("launch")))?;
        }
        match File::create(self.presence(directory)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// For a rank that is refused: whether others go ahead, and may wait for it in `MPI_Init`.
    /// Mostly all are refused alike, and then the job should end rather than run unmeasured.
    pub fn is_awaited(&self, output: Option<&Path>) -> bool {
        let near = output.unwrap_or(Path::new("perfrig_"));
        let has_others = (0..LOOKS).any(|_| {
            std::thread::sleep(WAIT_FOR_OTHERS / LOOKS);
            self.sign_off_near(near)
        });
        has_others || output.is_some_and(is_unshared)
    }

    /// Without a size, nothing else keeps a short program from ending before the last rank has come.
    pub fn wait_for_late_ranks(&self, joined: Instant) {
        if self.size.is_none() {
            std::thread::sleep(WAIT_FOR_OTHERS.saturating_sub(joined.elapsed()));
        }
    }

    /// Whether no second rank joins `directory` in time.
    pub fn stays_alone(&self, directory: &Directory, joined: Instant) -> bool {
        // None are left once the last rank has merged them.
        while directory.list_journals(None).len() == 1 {
            if joined.elapsed() > WAIT_FOR_OTHERS {
                return true;
            }
            std::thread::sleep(WAIT_FOR_OTHERS / 20);
        }
        false
    }

    /// Whether ranks of this launch have begun without this one, in `path` or beside it. If so,
    /// they are told to merge without it.
    fn sign_off_near(&self, path: &Path) -> bool {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let start = path.file_name().unwrap_or_default().to_string_lossy();
        let mut beside = entries(parent.unwrap_or(Path::new(".")));
        beside.sort_by_key(|(name, _)| !name.starts_with(&*start));
        let beside = beside.into_iter().take(MOST_NEIGHBOURS).map(|(_, path)| path);
        [path.into()].into_iter().chain(beside).any(|path| self.sign_off(&path))
    }

    fn sign_off(&self, path: &Path) -> bool {
        if self.size.is_none() {
            return path.join(self.named("launch")).exists();
        }
        let directory = Directory::existing(path);
        let is_ours = fs::read_link(directory.journals())
            .is_ok_and(|target| target == self.named(JOURNAL_DIRECTORY));
        let absence = directory.journals().join(format!("absent-{}", self.rank));
        // Where this rank has been already, the others are at an earlier command.
        if !is_ours || directory.journal(1, self.rank).exists() || absence.exists() {
            return false;
        }
        let _ = File::create_new(absence).and_then(|_| self.is_last_to_leave(&directory));
        true
    }

    /// Says that this rank's files are whole. True for the one rank that says so last.
    ///
    /// The ranks meet in pairs, and the later of each pair goes on to the next round. That takes
    /// two file operations for each rank on average, and no listing. Without a size, the last is
    /// the one who can remove the directory of those present.
    pub fn is_last_to_leave(&self, directory: &Directory) -> io::Result<bool> {
        let Some(size) = self.size else {
            fs::remove_file(self.presence(directory))?;
            return Ok(fs::remove_dir(directory.journals().join(PRESENT)).is_ok());
        };
        let (mut place, mut places) = (self.rank, size);
        while places > 1 {
            if place ^ 1 < places {
                let pair = directory.journals().join(format!("pair-{places}-{}", place / 2));
                if is_new(File::create_new(&pair))? {
                    return Ok(false);
                }
                let _ = fs::remove_file(pair);
            }
            (place, places) = (place / 2, places.div_ceil(2));
        }
        Ok(true)
    }
}

/// Whether some ranks of an earlier launch never came to `path`, as when each node has its own.
/// On other nodes it may then be free.
fn is_unshared(path: &Path) -> bool {
    let directory = Directory::existing(path);
    let came = directory.list_journals(Some(1)).len();
    directory.journals().is_symlink()
        && Experiment::read(path)
            .is_ok_and(|earlier| came < earlier.settings.base.processes as usize)
}

fn is_new<T>(made: io::Result<T>) -> io::Result<bool> {
    match made {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        other => other.map(|_| true),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn peer(rank: u32, size: u32, launch: u64) -> Peer {
        Peer { rank, size: Some(size), fewest: size, launch: Some(launch) }
    }

    #[test]
    fn launches_that_start_together_get_a_directory_each() {
        let root = tempfile::tempdir().unwrap();
        let name = root.path().join("run").to_str().unwrap().to_owned();
        let joined: Vec<_> = std::thread::scope(|scope| {
            let peers = (0..24).map(|at| peer(at / 3, 8, u64::from(at % 3)));
            let name = &name;
            let join = |peer: Peer| scope.spawn(move || peer.join_numbered(name).unwrap());
            peers
                .map(join)
                .collect::<Vec<_>>()
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        });
        for (position, rank) in joined.iter().enumerate() {
            assert_eq!(rank.directory.path, joined[position % 3].directory.path);
            assert_eq!(rank.directory.list_journals(None).len(), 8);
        }
        assert_eq!(joined.iter().filter(|rank| rank.is_first).count(), 3);
        let again = peer(0, 8, 0).join_numbered(&name).unwrap();
        assert!(again.is_first && again.directory.path.ends_with("run_4"));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn only_the_last_to_leave_merges(
            order in (1..40u32).prop_flat_map(|size| Just(Vec::from_iter(0..size)).prop_shuffle()),
        ) {
            let root = tempfile::tempdir().unwrap();
            let (directory, size) = (Directory::claim(root.path()).unwrap(), order.len() as u32);
            for (rank, count) in order.into_iter().zip(1..) {
                let is_last = peer(rank, size, 0).is_last_to_leave(&directory).unwrap();
                prop_assert_eq!(is_last, count == size);
            }
            prop_assert!(entries(directory.journals()).is_empty());
        }
    }
}
