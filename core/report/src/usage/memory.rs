//! Bounds on the memory that a node's tasks used together. Their peaks alone give neither bound:
//! they may fall at different times, share pages, or leave out files in a tmpfs.

use perfrig_experiment::Rank;

use super::{Node, column, metric};

fn bytes(rank: &Rank, name: &str) -> Option<f64> {
    metric(rank, name).map(|kib| kib * 1024.0)
}

#[derive(Default)]
pub struct TaskMemory {
    /// The most that it was seen to hold and that the kernel cannot drop, with its part of what
    /// it shares.
    held: Option<f64>,
    ceiling: Option<f64>,
    call_paths: f64,
}

impl TaskMemory {
    pub fn of_rank(rank: &Rank) -> Self {
        let peak = |name| column(rank, "Tasks", name)?.peak;
        // A rank that was killed has only its rows.
        let of_lone_process = peak("RSS").filter(|_| peak("Processes") == Some(1.0));
        Self {
            held: (bytes(rank, "HeldMemory").or(bytes(rank, "PeakProcessRSS")))
                .or(of_lone_process.map(|kib| kib * 1024.0)),
            ceiling: bytes(rank, "MemoryCeiling"),
            call_paths: bytes(rank, "CallPathMemory").unwrap_or(0.0),
        }
    }
}

/// The highest that any of its ranks saw.
#[derive(Default)]
pub struct NodeMemory {
    /// By the control group of Slurm's job.
    pub job_held: Option<f64>,
    pub job_peak: Option<f64>,
    growth: Option<f64>,
    tmpfs: Option<f64>,
    tmpfs_written: Option<f64>,
}

impl NodeMemory {
    pub fn add(&mut self, rank: &Rank) {
        for (highest, name) in [
            (&mut self.job_held, "JobHeldMemory"),
            (&mut self.job_peak, "JobPeakMemory"),
            (&mut self.growth, "NodeMemoryGrowth"),
            (&mut self.tmpfs, "TmpfsMemory"),
            (&mut self.tmpfs_written, "TmpfsWritten"),
        ] {
            *highest = highest.iter().copied().chain(bytes(rank, name)).reduce(f64::max);
        }
    }
}

impl Node {
    fn held_by_tasks(&self) -> impl Iterator<Item = f64> {
        self.tasks.iter().filter_map(|task| task.memory.held)
    }

    /// What was surely held at one time.
    pub fn memory_held(&self) -> Option<f64> {
        let call_paths: f64 = self.tasks.iter().map(|task| task.memory.call_paths).sum();
        let of_job = self.memory.job_held.map(|held| held - call_paths);
        let at_once = self.memory.growth.map(|growth| growth.min(self.held_by_tasks().sum()));
        let held = self.held_by_tasks().chain(of_job).chain(at_once).reduce(f64::max)?;
        Some(self.within_job_peak(held))
    }

    /// A process's peak between two samples may be a mapped file that the job was not charged for.
    fn within_job_peak(&self, bytes: f64) -> f64 {
        self.memory.job_peak.map_or(bytes, |peak| peak.min(bytes))
    }

    /// What was held if all peaks coincided, and the node's new files in memory are the job's.
    pub fn memory_suspected(&self) -> Option<f64> {
        let peaks = self.sum(|task| task.memory.held.or(task.peak_memory))?;
        Some(self.within_job_peak(peaks + self.memory.tmpfs_written.unwrap_or(0.0)))
    }

    /// The most that can have been needed at one time.
    pub fn memory_ceiling(&self) -> Option<f64> {
        let of_tasks = || Some(self.sum(|task| task.memory.ceiling)? + self.memory.tmpfs?);
        // Files that another job had read first are charged to that one.
        let largest = self.tasks.iter().filter_map(|task| task.peak_memory).fold(0.0, f64::max);
        Some(self.memory.job_peak.or_else(of_tasks)?.max(largest))
    }
}
