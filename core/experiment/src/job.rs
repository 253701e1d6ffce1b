use serde::{Deserialize, Serialize};

/// The Slurm job in which a measurement ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub cluster: String,
    pub id: u64,
    /// A number, or `batch`. `None` in the shell of `salloc`, which outlives the job.
    pub step: Option<String>,
    /// As in `1234_7`.
    pub array_task: Option<String>,
}
