//! Several processes on one GPU, while another GPU has none.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, GpuCall};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::counted;

use crate::feeding::Feeding;
use crate::python::is_python;
use crate::words::place;

export_check!(SharedGpu, "shared_gpu", "Ranks that share a GPU");

/// A GPU that is less busy has room for all of them.
const LEAST_BUSY: f64 = 0.5;

fn finding(feeding: &Feeding) -> Option<Finding> {
    let (work, nodes) = (feeding.work, &feeding.times.evidence.nodes);
    let (used, processes) = (f64::from(work.used_gpus), f64::from(work.processes));
    let allocated: f64 = nodes.iter().filter_map(|node| node.allocated_gpus).sum();
    let spare = f64::from(work.unused_gpus).max(allocated - used);
    let sharing = work.gpus.first().map(|gpu| gpu.processes).filter(|count| *count > 1)?;
    if spare < 1.0 || processes <= used || feeding.busy < LEAST_BUSY * feeding.window {
        return None;
    }
    let launches =
        work.calls.iter().filter(|it| matches!(it.kind, GpuCall::Kernel | GpuCall::Graph));
    let main = Feeding::main(launches, |it| it.count as f64)?;
    let who =
        if f64::from(work.processes) == feeding.times.ranks() { "ranks" } else { "processes" };
    let title = match work.used_gpus {
        1 => format!("All {sharing} {who} use one GPU"),
        _ => format!("Up to {sharing} {who} use the same GPU"),
    };
    let text = format!("They take turns on it, and leave {} unused.", counted(spare, "other GPU"));
    let call = if is_python(&main.place) { "torch.cuda.set_device" } else { "cudaSetDevice" };
    let advice = format!(
        "Give each its own: call {call} with its rank on the node before {}, or start them with \
         'srun --gpus-per-task=1'.",
        place(&main.place)
    );
    let seconds = feeding.busy * (1.0 - used / processes.min(used + spare));
    feeding.finding(
        seconds,
        |entry| entry.activity == Activity::Gpu,
        [title, text, advice],
        &main.place,
    )
}

struct SharedGpu;

impl Check for SharedGpu {
    const ORDER: u32 = 39;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Feeding::new(evidence)?)))
    }
}
