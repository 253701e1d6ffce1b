//! Large copies between host and GPU: of pageable memory, or in each step.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Entry, GpuCall};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{counted, quantity};

use crate::feeding::{FEWEST_STEPS, Feeding, transfer_seconds};
use crate::group::is_on_line;
use crate::python::is_python;
use crate::words::{in_call, place};

export_check!(GpuCopies, "gpu_copies", "Slow copies to or from the GPU");

/// About what PCIe 5 carries. The driver's samples count that time as use.
const BYTES_A_SECOND: f64 = 50e9;

fn finding(feeding: &Feeding) -> Option<Finding> {
    let repeated =
        feeding.transfers().filter(|(it, _)| feeding.each(it.count as f64) >= FEWEST_STEPS);
    let main = Feeding::main(repeated.clone().map(|it| it.0), transfer_seconds)?;
    let own = transfer_seconds(main);
    let copying = feeding.each(repeated.clone().map(|(_, seconds)| seconds).sum());
    // A copy beside a kernel costs nothing.
    let in_line =
        repeated.clone().map(|(it, seconds)| seconds * it.in_line_bytes as f64 / it.bytes as f64);
    let is_alone = !feeding.is_timed && feeding.work.processes <= feeding.work.used_gpus;
    let least =
        copying.min(feeding.idle()).max(if is_alone { feeding.each(in_line.sum()) } else { 0.0 });
    if !feeding.times.matters(least) {
        return None;
    }
    // Most copies are slower than the fastest.
    let in_calls = feeding.each(repeated.clone().map(|(it, _)| it.seconds).sum());
    let on_bus =
        feeding.each(repeated.clone().map(|(it, _)| it.bytes as f64).sum()) / BYTES_A_SECOND;
    let idle = feeding.idle_between_calls() + if feeding.is_timed { 0.0 } else { on_bus };
    let seconds = least.max(in_calls.min(idle));
    let (at, way) = (
        place(&main.place),
        if main.kind == GpuCall::ToGpu { "to the GPU" } else { "to the host" },
    );
    let mut text = format!(
        "The program copies {} {way} in {} of {} each, {}",
        quantity(feeding.each(main.bytes as f64), "B"),
        counted(feeding.each(main.count as f64).round(), "call"),
        quantity((main.bytes / main.count) as f64, "B"),
        in_call(&main.place),
    );
    text += &format!(", at up to {:.1} GB/s.", 1e-9 * main.bytes as f64 / own);
    let (title, advice) = match (main.is_pageable, is_python(&main.place)) {
        (true, true) => (
            "Copies of pageable memory",
            format!(
                "Keep the data of {at} on the GPU if it fits. If not, pin it, with pin_memory=True or \
                 pin_memory(), and copy it with non_blocking=True."
            ),
        ),
        (true, false) => (
            "Copies of pageable memory",
            format!(
                "Keep the data of {at} on the GPU if it fits. If not, allocate the host's buffer with \
                 cudaMallocHost, and copy it with cudaMemcpyAsync in a stream of its own."
            ),
        ),
        (false, _) => (
            "Copies in each step",
            format!(
                "Keep the data of {at} on the GPU between the steps. If it changes, copy the next step's in a \
                 second stream while the kernels run."
            ),
        ),
    };
    let title = format!("{title} take {}", feeding.times.of_run(seconds));
    let is_explained = |entry: &Entry| {
        entry.activity == Activity::Gpu
            || repeated.clone().any(|it| is_on_line(&it.0.place, &entry.place))
    };
    feeding.finding(seconds, is_explained, [title, text, advice], &main.place)
}

struct GpuCopies;

impl Check for GpuCopies {
    const ORDER: u32 = 41;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Feeding::new(evidence)?)))
    }
}
