//! Who has waited for whom in MPI and OpenMP. `docs/mpi-openmp.md` says how it is measured.
//!
//! Seconds are the mean of the ranks. Counts and bytes are their sum.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::account::{Cause, Place};

/// A run between `MPI_Init` and `MPI_Finalize`, with the wait for the last rank in that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Mpi {
    /// How many processes were measured.
    pub ranks: u32,
    /// The most threads of a rank that may be in MPI at once. Their times are added up.
    pub threads: u32,
    /// The length of that time.
    pub seconds: f64,
    /// Its part in MPI.
    pub time: MpiTime,
    /// Whether every call was matched. If not, the line between waiting and transfer is estimated.
    pub is_exact: bool,
    /// The waiting, by the names of its metrics, such as `mpi_latesender`.
    pub wait_states: BTreeMap<String, f64>,
    /// The heaviest, by falling time.
    pub calls: Vec<MpiCall>,
    /// Of all messages that were sent from one rank to another.
    pub message_sizes: Vec<SizeClass>,
    /// Of each rank's part in all collectives that move data.
    pub collective_sizes: Vec<SizeClass>,
    /// Who sent those messages to whom.
    pub peers: Peers,
    /// The work outside MPI.
    pub load: Load,
    /// Set in a detailed run.
    pub critical_path: Option<CriticalPath>,
    /// Limits of its numbers.
    pub caveats: BTreeSet<String>,
}

/// Time in MPI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MpiTime {
    /// Until the other rank had come. Probes, and tests that found nothing, count too.
    pub waiting_seconds: f64,
    /// The rest of the calls that send, receive and synchronise.
    pub transfer_seconds: f64,
    /// In calls whose waiting is not known, such as those for files, windows and communicators.
    pub other_seconds: f64,
}

impl MpiTime {
    /// All three together.
    pub fn seconds(&self) -> f64 {
        self.waiting_seconds + self.transfer_seconds + self.other_seconds
    }

    /// Adds a multiple of another.
    pub fn add(&mut self, other: &Self, factor: f64) {
        self.waiting_seconds += factor * other.waiting_seconds;
        self.transfer_seconds += factor * other.transfer_seconds;
        self.other_seconds += factor * other.other_seconds;
    }
}

/// One function of MPI, called from one line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MpiCall {
    /// Its [`Place::call`] is the function's name in C.
    pub place: Place,
    /// How often it was called.
    pub count: u64,
    /// How many of those calls only looked for a message.
    pub polls: u64,
    /// How many messages it has sent to single ranks.
    pub messages: u64,
    /// `None` for a function whose bytes are not counted.
    pub bytes_sent: Option<u64>,
    /// The same.
    pub bytes_received: Option<u64>,
    /// Its time.
    pub time: MpiTime,
    /// The key of [`Mpi::wait_states`] that has most of its waiting.
    pub wait_state: String,
    /// The ranks that were waited for longest, each with its share of the waiting.
    pub late_ranks: Vec<(u32, f64)>,
    /// The same for the ranks that waited here.
    pub waiting_ranks: Vec<(u32, f64)>,
    /// For a collective: the part of its waiting that samples show to be more work of the late
    /// ranks. Time without a CPU does not add to it.
    pub uneven_seconds: f64,
    /// What the late ranks did more of than those that waited, since both last met another rank.
    pub causes: Vec<Cause>,
}

/// The sizes from `least` to one less than twice that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SizeClass {
    /// 0, or a power of two.
    pub least: u64,
    /// How many there were.
    pub count: u64,
    /// Their sizes, added up.
    pub bytes: u64,
}

/// A matrix of at most 64 by 64 cells, whatever the number of ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Peers {
    /// How many neighbouring ranks share a row, and a column.
    pub ranks_per_cell: u32,
    /// Those that are not empty, each under its first ranks.
    pub cells: Vec<Flow>,
    /// The pairs of single ranks with the most bytes.
    pub heaviest: Vec<Flow>,
}

/// Messages in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Flow {
    /// A rank in `MPI_COMM_WORLD`.
    pub from: u32,
    /// The same.
    pub to: u32,
    /// How many.
    pub messages: u64,
    /// Their sizes, added up.
    pub bytes: u64,
}

/// The time for which the threads that call MPI ran or were blocked outside it. Time without a CPU
/// is left out, so that a busy node does not look like more work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Load {
    /// Of all ranks.
    pub mean_seconds: f64,
    /// The rank with the most.
    pub busiest_rank: u32,
    /// That rank's.
    pub most_seconds: f64,
    /// The rank with the least.
    pub idlest_rank: u32,
    /// That rank's.
    pub least_seconds: f64,
    /// Where the busiest rank has more than the mean, by function, and how much more.
    pub excess: Vec<Cause>,
    /// Where the mean rank has most, by function.
    pub heaviest: Vec<Cause>,
}

/// The chain of work and messages that sets the length of the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CriticalPath {
    /// Its length.
    pub seconds: f64,
    /// The ranks that have most of it, each with its share.
    pub ranks: Vec<(u32, f64)>,
    /// The functions and calls that have most of it.
    pub places: Vec<Cause>,
}

/// The time of the processes that have started teams of several threads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OpenMp {
    /// Of the largest team.
    pub threads: u32,
    /// How the mean thread's time divides.
    pub time: OpenMpTime,
    /// The time in parallel regions.
    pub parallel_seconds: f64,
    /// The heaviest, by falling time.
    pub regions: Vec<Region>,
    /// The barriers and ends of regions with the most waiting.
    pub barriers: Vec<Barrier>,
    /// The critical sections and locks with the most waiting.
    pub locks: Vec<Construct>,
    /// The loops that spend most on fetching their iterations.
    pub schedules: Vec<Construct>,
    /// What the first thread did outside parallel regions and MPI, by function.
    pub serial_places: Vec<Cause>,
}

/// In the seconds of the mean thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OpenMpTime {
    /// In the program's own code, inside parallel regions or not.
    pub work_seconds: f64,
    /// Idle while the first thread works alone, or outside a smaller team.
    pub serial_seconds: f64,
    /// At a barrier, until the thread with the most work has done that.
    pub imbalance_seconds: f64,
    /// Waiting for a critical section, a lock or an ordered turn.
    pub lock_seconds: f64,
    /// In starting, meeting and ending teams, and in fetching iterations.
    pub overhead_seconds: f64,
    /// In regions with tasks, where waiting is not told from work.
    pub task_seconds: f64,
    /// While the first thread is in MPI, outside parallel regions.
    pub mpi_seconds: f64,
}

impl OpenMpTime {
    /// Each with its name.
    pub fn parts(&mut self) -> [(&'static str, &mut f64); 7] {
        [
            ("Work", &mut self.work_seconds),
            ("Serial parts", &mut self.serial_seconds),
            ("Imbalance", &mut self.imbalance_seconds),
            ("Locks", &mut self.lock_seconds),
            ("Overhead", &mut self.overhead_seconds),
            ("Regions with tasks", &mut self.task_seconds),
            ("MPI", &mut self.mpi_seconds),
        ]
    }

    /// All parts together.
    pub fn seconds(mut self) -> f64 {
        self.parts().iter().map(|(_, seconds)| **seconds).sum()
    }
}

/// A parallel region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Region {
    /// Where it is started.
    pub place: Place,
    /// How often.
    pub count: u64,
    /// From its starts to its ends.
    pub seconds: f64,
    /// The parts of that for the mean thread. Its work includes its waits for locks.
    pub time: OpenMpTime,
}

/// A barrier, or the end of a parallel region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Barrier {
    /// Where it stands. For the end of a region, where that is started.
    pub place: Place,
    /// About how often it was reached.
    pub count: u64,
    /// How many threads meet there.
    pub threads: u32,
    /// The mean thread's wait.
    pub waiting_seconds: f64,
    /// The work of the slowest thread since the barrier before.
    pub longest_seconds: f64,
    /// The number of the thread that is mostly the slowest, if one is.
    pub slowest_thread: Option<u32>,
}

/// A call that takes a lock, or fetches iterations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Construct {
    /// Its [`Place::call`] is like `!$omp critical` or `omp_set_lock`.
    pub place: Place,
    /// About how often it was called, in all threads.
    pub count: u64,
    /// The mean thread's time in it.
    pub seconds: f64,
}
