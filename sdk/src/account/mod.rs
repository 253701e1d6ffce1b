//! Where a run's wall time went. `docs/account.md` says how threads and ranks are averaged.

mod activity;
mod course;
mod entry;
mod files;
mod gpu;
mod heap;
mod loops;
mod python;
mod standing;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::activity::{Activity, Kind};
pub use self::course::{Course, Phase};
pub use self::entry::{Cause, Entry, Place};
pub use self::files::{FileCallPath, FileCalls, FileOperation, FileUse, Files, Ranks};
pub use self::gpu::{GpuCall, GpuCalls, GpuUsers, GpuWork, Pause};
pub use self::heap::{Allocator, Growth, Heap, Owner, OwnerPath};
pub use self::loops::{Bottleneck, Build, HotCode, Loop, Need, Obstacle, Slowness, Unoptimised};
pub use self::python::PythonPart;
pub use self::standing::Standing;

/// The wall time of one rank, or the mean of all ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Account {
    /// The seconds of each kind. They add up to the wall time.
    pub time_spent: BTreeMap<Kind, f64>,
    /// For Python processes: the seconds of all imports, and how the rest of their `compute` divides.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub python: BTreeMap<PythonPart, f64>,
    /// The heaviest places, by falling [`Entry::seconds`], and the longest waits that do not count.
    pub entries: Vec<Entry>,
    /// What the ranks did when. Beyond 128 ranks, neighbours share one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub courses: Vec<Course>,
    /// The mean number of threads among which a rank's time was divided.
    pub workers: f64,
    /// How often a rank's threads were looked at.
    pub looks: u64,
    /// By falling CPU time. Their figures are added up over the ranks.
    pub programs: Vec<ProgramUse>,
    /// Where the threads stood shortly before the end.
    pub standings: Vec<Standing>,
    /// The calls on files. `None` where they cannot be counted, as in a static program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Files>,
    /// The hot loops. `None` if the machine code was not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<HotCode>,
    /// What was asked of GPUs, and what kept them waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuWork>,
    /// Who held the memory, for the largest programs. The largest is first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub heaps: Vec<Heap>,
    /// Limits of its numbers.
    pub caveats: BTreeSet<String>,
}

impl Account {
    /// The wall time.
    pub fn seconds(&self) -> f64 {
        self.time_spent.values().sum()
    }

    /// The share of the wall time that is of one kind, from 0 to 1.
    pub fn share(&self, kind: Kind) -> f64 {
        self.time_spent.get(&kind).map_or(0.0, |seconds| seconds / self.seconds())
    }
}

/// All processes that ran one program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ProgramUse {
    /// The name by which it was started, without its directory and its arguments.
    pub command: String,
    /// How often it was started.
    pub started: u64,
    /// How many copies of itself it has forked that started no other program.
    pub forks: u64,
    /// Without that of other programs that it has started.
    pub cpu_seconds: Option<f64>,
    /// From each start to its end, added up. Forks do not add to it.
    pub wall_seconds: f64,
    /// The most resident memory of any one process, in bytes.
    pub peak_memory: Option<f64>,
    /// Whether some of its processes were not seen to their end, so that the CPU time and the
    /// memory are lower bounds.
    pub is_lower_bound: bool,
}
