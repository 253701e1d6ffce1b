//! How busy a node's GPUs were. A device's figure includes other users' work, so one that is idle
//! was idle for this job too.

use std::collections::BTreeSet;

use perfrig_sdk::account::GpuWork;
use perfrig_sdk::check::{Evidence, Gpu, Node, Task};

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

/// The mean time in which a GPU that the job has used was at work, and whether its kernels were timed.
pub fn busy_seconds(evidence: &Evidence) -> Option<(f64, bool)> {
    let work = evidence.account.as_ref()?.gpu.as_ref().filter(|work| work.used_gpus > 0)?;
    let timed = evidence.readings(GpuWork::KERNEL_TIME).ok().filter(|_| work.is_timed());
    let readings = timed.or(evidence.readings(GpuWork::BUSY_TIME).ok())?;
    // One rank records a GPU, and may have ended before the others.
    let short = evidence.tasks().filter(|task| task.wall_seconds < 0.9 * evidence.wall_seconds);
    let short = BTreeSet::from_iter(short.map(|task| task.rank));
    let is_whole = timed.is_some() || readings.iter().all(|it| !short.contains(&it.rank));
    let all: f64 = readings.iter().map(|reading| reading.value).sum();
    is_whole.then_some((all / f64::from(work.used_gpus), timed.is_some()))
}
