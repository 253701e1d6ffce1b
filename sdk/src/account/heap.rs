use serde::{Deserialize, Serialize};

use super::Place;

/// The memory of one process: the largest that ran its program, or the one that grew fastest.
/// Sizes are in bytes. `docs/memory.md` says how they are sampled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Heap {
    /// As in [`super::ProgramUse::command`].
    pub program: String,
    /// Its rank, if there are several.
    pub rank: Option<u32>,
    /// For how long it was watched.
    pub seconds: f64,
    /// The most that was resident, with code, stacks and mapped files.
    pub resident_bytes: f64,
    /// A page for each of its page faults that needed no disk, up to the last reading. A huge
    /// page counts as an ordinary one, so this is a lower bound.
    pub faulted_bytes: f64,
    /// Where its `malloc` comes from.
    pub allocator: Allocator,
    /// What the program held at its peak, by the sampled allocations.
    pub held_bytes: Option<f64>,
    /// When that was, since the process began.
    pub peak_seconds: Option<f64>,
    /// Who held it, by falling [`Owner::held`]. The lightest are left out.
    pub owners: Vec<Owner>,
    /// Why there are none, or what limits them.
    pub caveats: Vec<String>,
    /// Who allocated blocks of 128 KiB or more that were freed again, by falling [`Owner::bytes`].
    pub turnover: Vec<Owner>,
    /// Up to 64 pairs of the seconds since the process began, and its private resident memory then.
    /// Each is the lowest reading of its stretch of time.
    pub history: Vec<[f64; 2]>,
    /// Set if that grew steadily until the end.
    pub growth: Option<Growth>,
}

/// Whose `malloc` a process uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Allocator {
    /// The C library's.
    Glibc,
    /// That of a shared library of this name.
    Jemalloc,
    /// Likewise.
    Tcmalloc,
    /// Likewise.
    Mimalloc,
    /// That of another shared library.
    Other,
    /// One that is a part of the program's file, so that its calls cannot be seen.
    Linked,
    /// The process has not told.
    #[default]
    #[serde(other)]
    Unknown,
}

/// A line of the user's, and the memory that was allocated there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Owner {
    /// Where.
    pub place: Place,
    /// What it asked for.
    pub bytes: f64,
    /// The part of that which it had touched. Set only where that is known to be clearly less.
    pub touched_bytes: Option<f64>,
    /// The standard deviation that sampling gives `bytes`, at most. It is 0 for large blocks.
    pub error_bytes: f64,
    /// About how many blocks those are.
    pub blocks: f64,
    /// Whether most of it came from `mmap`, as Python's small objects do, and not from `malloc`.
    pub is_mapped: bool,
    /// The heaviest ways that led there.
    pub paths: Vec<OwnerPath>,
}

impl Owner {
    /// What counts against a limit of memory.
    pub fn held(&self) -> f64 {
        self.touched_bytes.unwrap_or(self.bytes)
    }
}

/// One call path to an [`Owner`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OwnerPath {
    /// The user's functions, as in `main (app.c:20)`. The innermost is first.
    pub callers: Vec<String>,
    /// Its part of [`Owner::held`].
    pub bytes: f64,
}

/// A steady rise of a process's private resident memory, over the later part of its life.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Growth {
    /// How long that part is.
    pub seconds: f64,
    /// By how much the memory rose in it.
    pub bytes: f64,
    /// Where the rise ended.
    pub last_bytes: f64,
    /// How many processes of the program grew steadily, in all ranks.
    pub processes: u32,
    /// Their rates, added up.
    pub all_bytes_per_second: f64,
    /// Whose holdings rose, each with the rise as its [`Owner::bytes`], the largest first.
    pub owners: Vec<Owner>,
}

impl Growth {
    /// That of this process.
    pub fn bytes_per_second(&self) -> f64 {
        self.bytes / self.seconds.max(1e-9)
    }
}
