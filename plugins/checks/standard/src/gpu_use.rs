//! How busy a node's GPUs were. A device's figure includes other users' work, so one that is idle
//! was idle for this job too.

use std::collections::BTreeSet;

use perfrig_sdk::account::{Entry, GpuWork, Place};
use perfrig_sdk::check::{Evidence, Gpu, Node, Task};

use crate::python::is_import;

pub const LEAST_PERCENT: f64 = 15.0;

pub struct GpuUse {
    pub place: String,
    pub percent: f64,
}

/// Outside an allocation, a GPU that nobody asked for may rest.
pub fn gpu_uses(node: &Node) -> Vec<GpuUse> {
    if node.allocated_gpus.is_some() && !node.gpus.is_empty() {
        let of_gpu = |gpu: &Gpu| GpuUse {
            place: format!("{} of {}", gpu.name, node.name),
            percent: gpu.busy_percent,
        };
        return node.gpus.iter().map(of_gpu).collect();
    }
    let holds_memory = |task: &&Task| task.peak_gpu_memory.is_some_and(|bytes| bytes > 0.0);
    let users: Vec<&Task> = node.tasks.iter().filter(holds_memory).collect();
    // Tasks may share a GPU, so only their sum can show that it rests.
    let own = users.iter().map(|task| task.gpu_percent).sum::<Option<f64>>();
    let busiest = node.gpus.iter().map(|gpu| gpu.busy_percent).reduce(f64::max);
    let (place, percent) = (format!("the job's GPUs on {}", node.name), own.or(busiest));
    Vec::from_iter(percent.filter(|_| !users.is_empty()).map(|percent| GpuUse { place, percent }))
}

/// The seconds in which the GPUs that the job has used were at work.
pub struct Busy {
    pub mean: f64,
    pub most: f64,
    /// Whether those are the seconds of the job's own kernels.
    pub is_timed: bool,
}

pub fn busy_seconds(evidence: &Evidence) -> Option<Busy> {
    let work = evidence.account.as_ref()?.gpu.as_ref().filter(|work| work.used_gpus > 0)?;
    let is_timed = work.is_timed() && evidence.readings(GpuWork::KERNEL_TIME).is_ok();
    let [all, most] = match is_timed {
        true => [GpuWork::KERNEL_TIME, GpuWork::MOST_KERNEL_TIME],
        false => [GpuWork::BUSY_TIME, GpuWork::MOST_BUSY_TIME],
    };
    let (all, most) = (evidence.readings(all).ok()?, evidence.readings(most).ok()?);
    // One rank records a GPU, and may have ended before the others.
    let short = evidence.tasks().filter(|task| task.wall_seconds < 0.9 * evidence.wall_seconds);
    let short = BTreeSet::from_iter(short.map(|task| task.rank));
    let is_whole = is_timed || all.iter().all(|it| !short.contains(&it.rank));
    let mean = all.iter().map(|reading| reading.value).sum::<f64>() / f64::from(work.used_gpus);
    let most = most.iter().map(|reading| reading.value).fold(mean, f64::max);
    is_whole.then_some(Busy { mean, most, is_timed })
}

/// The seconds that no faster work on the CPUs can save, if the GPUs were busy for the job alone:
/// their own, and those of starting and ending Python.
pub fn needed_by_gpus(evidence: &Evidence) -> Option<f64> {
    let work = evidence.account.as_ref()?.gpu.as_ref()?;
    let others = evidence.readings.iter().filter(|(name, _)| name.ends_with(".OtherProcesses"));
    let is_shared =
        others.flat_map(|(_, all)| all).any(|it| it.peak.is_some_and(|count| count > 0.0));
    let busy = busy_seconds(evidence).filter(|_| !is_shared && !work.has_collectives)?;
    let is_start = |it: &&Entry| is_import(&it.place) || it.place.call == Place::PYTHONS_START;
    let entries = evidence.account.iter().flat_map(|account| &account.entries);
    let starting: f64 = entries.filter(is_start).map(|entry| entry.seconds).sum();
    Some(busy.mean + starting)
}
