use serde::{Deserialize, Serialize};

use super::{Activity, Place};

/// What a job's processes have asked of their GPUs. Its amounts are added up over those processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct GpuWork {
    /// How many were at work at a time. Divided by it, an amount is that of one process, or of
    /// several that followed each other.
    pub processes: u32,
    /// From each one's first call to its last.
    pub seconds: f64,
    /// By falling [`GpuCalls::seconds`]. The lightest are put together, without a place.
    pub calls: Vec<GpuCalls>,
    /// By falling [`Pause::seconds`], and likewise.
    pub pauses: Vec<Pause>,
    /// Whether NCCL's kernels ran, which keep a GPU busy while it waits for another.
    pub has_collectives: bool,
    /// How many GPUs have run their kernels.
    pub used_gpus: u32,
    /// How many more they could see.
    pub unused_gpus: u32,
    /// Up to 64 of both, the most shared first.
    pub gpus: Vec<GpuUsers>,
}

impl GpuWork {
    /// The name of a source's metric: the seconds in which the job's GPUs that it records were in use,
    /// by anybody and by the driver's samples.
    pub const BUSY_TIME: &str = "GPUBusyTime";
    /// That of the seconds in which the rank's kernels ran, if all were timed.
    pub const KERNEL_TIME: &str = "GPUKernelTime";
    /// Those of the busiest GPU's part of these two.
    pub const MOST_BUSY_TIME: &str = "GPUMostBusyTime";
    /// See [`Self::MOST_BUSY_TIME`].
    pub const MOST_KERNEL_TIME: &str = "GPUMostKernelTime";
    /// That of the seconds in which its copies ran on a GPU, and none of its kernels.
    pub const COPY_TIME: &str = "GPUCopyTime";

    /// Whether all launches have their [`GpuCalls::gpu_seconds`].
    pub fn is_timed(&self) -> bool {
        let mut launches =
            self.calls.iter().filter(|it| matches!(it.kind, GpuCall::Kernel | GpuCall::Graph));
        launches.all(|calls| calls.gpu_seconds.is_some())
    }

    /// A sum over the calls of some kinds.
    pub fn sum(&self, kinds: &[GpuCall], value: impl Fn(&GpuCalls) -> f64) -> f64 {
        let calls = self.calls.iter().filter(|calls| kinds.contains(&calls.kind));
        calls.map(value).fold(0.0, |sum, value| sum + value)
    }
}

/// What a call asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GpuCall {
    /// It launches one kernel.
    Kernel,
    /// It launches a graph, with all the kernels and copies in that.
    Graph,
    /// It copies from the host.
    ToGpu,
    /// It copies to the host.
    ToHost,
    /// It waits for the GPU.
    Wait,
    /// It fills memory, or copies within a GPU or between two.
    #[default]
    #[serde(other)]
    Other,
}

/// The calls of one kind at one place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct GpuCalls {
    /// What they ask for.
    pub kind: GpuCall,
    /// Where.
    pub place: Place,
    /// Whether they copy memory of the host's that is not pinned.
    pub is_pageable: bool,
    /// How many there were. It is 0 for JAX's waits, which only samples show.
    pub count: u64,
    /// What they copy or fill.
    pub bytes: u64,
    /// The part of that in the stream of the latest kernel, where it cannot overlap with the next.
    pub in_line_bytes: u64,
    /// Inside the calls. It includes any wait for earlier work.
    pub seconds: f64,
    /// For copies that block: about what is left of `seconds` without those waits.
    pub copying_seconds: Option<f64>,
    /// What their work took on the GPU, if that was timed.
    pub gpu_seconds: Option<f64>,
}

/// What a process did while none of its threads gave a GPU work or waited for one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Pause {
    /// What the thread did that runs the user's code.
    pub activity: Activity,
    /// Where.
    pub place: Place,
    /// Whether the process had waited for the GPU just before. If not, that may still have had work.
    pub follows_wait: bool,
    /// Whether the next call was the first from its call path, as in a first step.
    pub is_once: bool,
    /// The pauses are timed, and divided among the places by samples.
    pub seconds: f64,
    /// How many samples those are.
    pub samples: u64,
}

/// A GPU that some of the processes could see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct GpuUsers {
    /// The start of its UUID, as in `GPU-fd98b1ff-5346-cf73`.
    pub id: String,
    /// How many of those that have launched kernels on it were at work at a time.
    pub processes: u32,
}
