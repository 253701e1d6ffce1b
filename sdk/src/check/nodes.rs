use serde::{Deserialize, Serialize};

/// What the job was given on one node, and what it used there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Node {
    /// Its host name.
    pub name: String,
    /// The ranks that ran on it.
    pub tasks: Vec<Task>,
    /// On how many CPUs they were started.
    pub allowed_cpus: Option<f64>,
    /// By Slurm.
    pub allocated_cpus: Option<f64>,
    /// The hardware threads of each core.
    pub threads_per_core: Option<f64>,
    /// The CPUs' worth of time that the control group allows.
    pub cpu_quota: Option<f64>,
    /// By Slurm.
    pub allocated_gpus: Option<f64>,
    /// Those that were measured.
    pub gpus: Vec<Gpu>,
    /// Of the tasks together.
    pub memory: Memory,
    /// The mean power of the whole node, if no other work ran there.
    pub watts: Option<f64>,
    /// What the whole node sent and received, with other work's part.
    pub network_bytes: Option<f64>,
    /// What the whole node read and wrote on its file systems, with other work's part.
    pub filesystem_bytes: Option<f64>,
    /// Whether other work used its CPUs.
    pub is_shared: Option<bool>,
}

impl Node {
    /// A sum over the tasks. `None` unless every task has the value.
    pub fn sum(&self, value: impl Fn(&Task) -> Option<f64>) -> Option<f64> {
        self.tasks.iter().map(value).sum()
    }
}

/// A whole device, with other users' work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Gpu {
    /// Such as `GPU0`.
    pub name: String,
    /// The part of the time in which kernels ran.
    pub busy_percent: f64,
}

/// Bounds on the memory that a node's tasks used at one time. Their peaks alone give no bound:
/// they may fall at different times, share pages, or leave out files in a tmpfs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Memory {
    /// What Slurm was asked for.
    pub request: Option<f64>,
    /// The control group's limit, or else the node's memory.
    pub limit: Option<f64>,
    /// What was surely held.
    pub held: Option<f64>,
    /// Whether that is known of the whole Slurm job, and not just of the tasks.
    pub is_of_job: bool,
    /// What was held if all peaks coincided, and the node's new files in memory are the job's.
    pub suspected: Option<f64>,
    /// The most that Slurm's job was charged for, with cached files.
    pub job_peak: Option<f64>,
    /// The most that can have been needed.
    pub ceiling: Option<f64>,
}

/// One rank, with all its threads and child processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Task {
    /// For use in a sentence: `rank 3`, or `the program`.
    pub name: String,
    /// Its number.
    pub rank: u32,
    /// How long it ran.
    pub wall_seconds: f64,
    /// In user mode and in the kernel.
    pub cpu_seconds: Option<f64>,
    /// In the kernel.
    pub system_seconds: Option<f64>,
    /// The mean number of threads that ran or were ready to.
    pub runnable_threads: Option<f64>,
    /// The most threads that it was seen to have.
    pub peak_threads: Option<f64>,
    /// The CPUs on which it was started, as the kernel lists them: `0-3,8`.
    pub allowed_cpus: String,
    /// How many CPUs its threads' own affinity left them.
    pub bound_cpus: Option<f64>,
    /// The mean clock rate of its CPUs.
    pub kilohertz: Option<f64>,
    /// The most resident memory that was seen, even if the task was not seen to its end.
    pub peak_memory: Option<f64>,
    /// What it read and wrote, through files or pipes.
    pub io_bytes: Option<f64>,
    /// Set if there are several samples of its I/O.
    pub io: Option<IoPhases>,
    /// The most that it was seen to hold on GPUs.
    pub peak_gpu_memory: Option<f64>,
    /// The part of the time in which its own kernels ran.
    pub gpu_percent: Option<f64>,
}

impl Task {
    /// The seconds for which its threads ran or were ready to. Other work does not lower this.
    pub fn demand(&self) -> Option<f64> {
        Some(self.cpu_seconds?.max(self.runnable_threads.unwrap_or(0.0) * self.wall_seconds))
    }
}

/// The samples in which a task moved 5 MiB/s or more, and kept under half a core busy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct IoPhases {
    /// How long they took together.
    pub seconds: f64,
    /// The part of that in which it had no CPU at work.
    pub idle_seconds: f64,
    /// What it moved in them.
    pub bytes: f64,
    /// When the longest row of them began.
    pub longest_from: f64,
    /// When it ended.
    pub longest_to: f64,
}

/// The tasks with the most threads ready to run for each of their CPUs, if those are over 1.4.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Crowding {
    /// For use in a sentence: `rank 3`, or `4 ranks on n1`.
    pub who: String,
    /// How many were ready to run, on average.
    pub threads: f64,
    /// How many they may use.
    pub cpus: f64,
    /// How many the task was started on, if its threads confined themselves to fewer.
    pub given_cpus: Option<f64>,
}

impl Crowding {
    /// With more threads for each CPU, they are crowded.
    pub const MOST_THREADS_ON_CPU: f64 = 1.4;
}

/// The node where the program lost most of the CPU time that it could have had, if over a fifth.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Starvation {
    /// Its name.
    pub node: String,
    /// The share that was lost.
    pub share: f64,
    /// The node's CPU quota, if that is tighter than the CPUs on which the tasks may run.
    pub quota: Option<f64>,
    /// Whether the tasks used that quota up, so that more CPUs would not help them.
    pub is_quota_spent: bool,
}

impl Starvation {
    /// A node that loses a larger share is starved.
    pub const MOST_LOST: f64 = 0.2;
}
