//! A device's figure includes other users' work, so one that is idle was idle for this job too.

use super::{Evidence, Finding, Judgement};
use crate::format::{counted, percent};
use crate::usage::{Node, Task};

const LEAST_PERCENT: f64 = 15.0;

fn holds_memory(task: &Task) -> bool {
    task.peak_gpu_memory.is_some_and(|bytes| bytes > 0.0)
}

/// Each with how busy it was. Outside an allocation, a GPU that nobody asked for may rest.
fn uses(node: &Node) -> Vec<(String, f64)> {
    let devices = node.devices.iter().filter(|_| node.allocated_gpus.is_some());
    let devices: Vec<_> =
        devices.map(|it| (format!("{} of {}", it.name, node.name), it.busy_percent)).collect();
    let users: Vec<&Task> = node.tasks.iter().filter(|task| holds_memory(task)).collect();
    if !devices.is_empty() || users.is_empty() {
        return devices;
    }
    // Tasks may share a GPU, so only their sum can show that it rests.
    let own = users.iter().map(|task| task.gpu_percent).sum::<Option<f64>>();
    let busiest = node.devices.iter().map(|it| it.busy_percent).reduce(f64::max);
    Vec::from_iter(own.or(busiest).map(|it| (format!("the job's GPUs on {}", node.name), it)))
}

/// Whether some GPU that the job was given or uses is far from idle.
pub fn is_at_work(node: &Node) -> bool {
    uses(node).iter().any(|it| it.1 >= 2.0 * LEAST_PERCENT)
}

pub fn idle(evidence: &Evidence) -> Judgement {
    let all: Vec<_> = evidence.usage()?.nodes.iter().flat_map(uses).collect();
    let idlest = all.iter().min_by(|a, b| a.1.total_cmp(&b.1));
    let (name, busy) = idlest.ok_or("no GPU that the job was given or used was measured")?;
    let count = all.iter().filter(|it| it.1 < LEAST_PERCENT).count();
    if count == 0 {
        return Ok(None);
    }
    let mut text = format!("Kernels ran on {name} for {} of the time.", percent(busy / 100.0));
    if count > 1 {
        text += &format!(" It is much the same in {}.", counted(count as f64 - 1.0, "other place"));
    }
    let weight = count as f64 / all.len() as f64 * (1.0 - busy / 100.0);
    Finding::new(weight, "A GPU is idle", text).next(
        "Ask for fewer GPUs, or find what keeps the work from them: a timeline shows kernels and copies.",
        evidence.commands.run("--strategy detailed"),
    )
}
