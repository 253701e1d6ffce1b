use serde::{Deserialize, Serialize};

/// A function with its own time, which leaves out its callees. Stack samples give CPU times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Function {
    /// Demangled.
    pub name: String,
    /// Its source file. Without debug information, its executable or library.
    pub file: Option<String>,
    /// Where it begins.
    pub line: Option<u32>,
    /// Whether its time is useful work, and neither MPI nor a wait for another thread.
    pub is_useful: bool,
    /// Whether it is a call of MPI, other than those that start and end MPI.
    pub is_mpi: bool,
    /// In all threads together.
    pub seconds: f64,
    /// In each of [`Team::workers`], if there is a team.
    pub worker_seconds: Vec<f64>,
}

/// What recording every call cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Overhead {
    /// What it added to the wall time.
    pub seconds: f64,
    /// Its share of the wall time that other work left to the program.
    pub share: f64,
    /// False if the cost of a visit is assumed.
    pub is_calibrated: bool,
    /// Whether it is enough to change which function seems heaviest.
    pub distorts: bool,
}

impl Overhead {
    /// A larger share distorts the profile.
    pub const DISTORTING: f64 = 0.1;
}

/// The MPI ranks and OpenMP threads, between `MPI_Init` and `MPI_Finalize`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Team {
    /// At least two.
    pub workers: Vec<Worker>,
    /// Their mean useful time, over the longest.
    pub load_balance: f64,
    /// Whether they call MPI.
    pub has_mpi: bool,
    /// Whether their times are CPU times, from stack samples.
    pub is_sampled: bool,
}

/// A rank's first thread, or one of its OpenMP threads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Worker {
    /// For use in a sentence: `rank 3, thread 1`.
    pub name: String,
    /// Its node's name.
    pub node: String,
    /// Whether it is its rank's first thread.
    pub is_master: bool,
    /// Outside MPI, OpenMP's library and waits for threads.
    pub useful_seconds: f64,
    /// In MPI.
    pub mpi_seconds: f64,
    /// With all its waiting.
    pub seconds: f64,
}
