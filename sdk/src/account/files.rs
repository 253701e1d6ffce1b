use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use super::Place;

/// The calls that a job has made on files. Its amounts are added up over the ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Files {
    /// By falling time.
    pub by_file: Vec<FileUse>,
    /// The same calls, by where they were made, and by falling time.
    pub by_call_path: Vec<FileCallPath>,
}

/// What a call does with a file.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileOperation {
    /// Opens it, or tries to.
    Open,
    /// Reads from it.
    Read,
    /// Writes to it.
    Write,
    /// Moves or asks for the position.
    Seek,
    /// Waits until it is stored, as `fsync` does.
    Sync,
    /// Asks for its size, its rights or its existence.
    Status,
    /// Removes, renames or truncates it, or makes a directory.
    Change,
    /// Closes it.
    Close,
    /// Maps it into memory, from where it can be read without a call.
    Map,
    /// Maps it so that it can be written too.
    MapToWrite,
    /// Something that this version does not know.
    #[default]
    #[serde(other)]
    Other,
}

impl FileOperation {
    /// For one call, as in "3 seeks".
    pub fn noun(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Read => "read",
            Self::Write => "write",
            Self::Seek => "seek",
            Self::Sync => "sync",
            Self::Status => "lookup",
            Self::Change => "metadata update",
            Self::Close => "close",
            Self::Map => "mapping",
            Self::MapToWrite => "writable mapping",
            Self::Other => "call",
        }
    }

    /// Whether it concerns the file's name or description, and not its content.
    pub fn is_metadata(self) -> bool {
        matches!(self, Self::Open | Self::Status | Self::Change | Self::Close)
    }
}

/// Some calls of one kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FileCalls {
    /// How many there were.
    pub count: u64,
    /// How many of those with a path have failed, as when there is no such file.
    pub failed: u64,
    /// Read, written or mapped.
    pub bytes: u64,
    /// The wall time inside them. Of a run of quick calls, only some are timed.
    pub seconds: f64,
    /// How many reads or writes were in each of [`Self::SIZES`].
    #[serde(skip_serializing_if = "has_no_sizes")]
    pub sizes: [u64; 4],
}

fn has_no_sizes(sizes: &[u64; 4]) -> bool {
    *sizes == [0; 4]
}

impl FileCalls {
    /// The classes of sizes.
    pub const SIZES: [&str; 4] = ["under 128 B", "under 4 KiB", "under 128 KiB", "larger"];

    /// Adds other calls to these.
    pub fn add(&mut self, other: &Self) {
        let add = |sum: &mut u64, more| *sum = sum.saturating_add(more);
        add(&mut self.count, other.count);
        add(&mut self.failed, other.failed);
        add(&mut self.bytes, other.bytes);
        self.sizes.iter_mut().zip(other.sizes).for_each(|(sum, more)| add(sum, more));
        self.seconds += other.seconds;
    }

    /// The bytes of one call.
    pub fn mean_bytes(&self) -> f64 {
        self.bytes as f64 / self.count.max(1) as f64
    }
}

impl<'a> std::iter::Sum<&'a Self> for FileCalls {
    fn sum<I: Iterator<Item = &'a Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|calls| sum.add(calls));
        sum
    }
}

/// One file, or a group of many.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FileUse {
    /// In a group, a star stands for a number. A last part that is only a star stands for all else in
    /// its directory, and below it. All pipes are [`Self::PIPES`].
    pub path: String,
    /// How many paths it stands for. For a large group that is an estimate, and with several ranks
    /// it may be too low.
    pub files: u64,
    /// How often one rank has opened one of them, for the rank and the path with most.
    pub most_opens: u64,
    /// Those that have used it.
    pub ranks: Ranks,
    /// By what they do.
    pub calls: BTreeMap<FileOperation, FileCalls>,
}

impl FileUse {
    /// The path of all pipes.
    pub const PIPES: &str = "(pipes)";
    /// That of all paths which were tried a few times, and never found.
    pub const MISSING: &str = "(not found)";

    /// Those of one kind.
    pub fn calls_of(&self, operation: FileOperation) -> FileCalls {
        self.calls.get(&operation).copied().unwrap_or_default()
    }

    /// Those of all its calls.
    pub fn seconds(&self) -> f64 {
        self.calls.values().sum::<FileCalls>().seconds
    }
}

/// The calls of one kind that one call path has made on one [`FileUse`]. Where several paths make
/// such calls, stack samples divide them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FileCallPath {
    /// As in [`FileUse::path`].
    pub path: String,
    /// What they do.
    pub operation: FileOperation,
    /// Without a program for calls that had no stack taken, and for the lightest paths.
    pub place: Place,
    /// The user's functions around that place, from the innermost, as in `main (app.c:20)`.
    pub callers: Vec<String>,
    /// Those that have made them.
    pub ranks: Ranks,
    /// Their amounts.
    pub calls: FileCalls,
}

/// A set of ranks, as the first and the last of each run of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranks(Vec<[u32; 2]>);

impl Ranks {
    /// The set with just this rank.
    pub fn one(rank: u32) -> Self {
        Self(vec![[rank; 2]])
    }

    /// Adds those of another set.
    pub fn add(&mut self, other: &Self) {
        for [first, last] in other.0.iter().copied() {
            let start = self.0.partition_point(|run| run[1].saturating_add(1) < first);
            let end = self.0.partition_point(|run| run[0] <= last.saturating_add(1)).max(start);
            let touched = self.0[start..end].iter();
            let joined =
                touched.fold([first, last], |all, run| [all[0].min(run[0]), all[1].max(run[1])]);
            self.0.splice(start..end, [joined]);
        }
    }

    /// How many it has.
    pub fn count(&self) -> u64 {
        self.0.iter().map(|[first, last]| u64::from(last.saturating_sub(*first)) + 1).sum()
    }

    /// Its rank, if it has just one.
    pub fn only(&self) -> Option<u32> {
        self.0.first().map(|run| run[0]).filter(|_| self.count() == 1)
    }
}

/// As in `0-3,8`. A long list is cut, and then says how many there are.
impl Display for Ranks {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        const MOST_RUNS: usize = 4;
        for (at, [first, last]) in self.0.iter().take(MOST_RUNS).enumerate() {
            write!(out, "{}{first}", if at > 0 { "," } else { "" })?;
            if last != first {
                write!(out, "-{last}")?;
            }
        }
        if self.0.len() > MOST_RUNS {
            write!(out, ",... ({} in all)", self.count())
        } else {
            Ok(())
        }
    }
}

#[test]
fn ranks_are_joined_in_any_order() {
    let mut ranks = Ranks::default();
    [8, 2, 0, 1, 3, 2].into_iter().for_each(|rank| ranks.add(&Ranks::one(rank)));
    assert_eq!((ranks.to_string().as_str(), ranks.count(), ranks.only()), ("0-3,8", 5, None));
}
