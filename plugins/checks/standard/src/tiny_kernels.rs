//! Kernels that are over before the next one is launched.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Entry, GpuCall, Place};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{count, percent};

use crate::feeding::Feeding;
use crate::group::is_on_line;
use crate::python::is_python;
use crate::words::{is_own_code, place};

export_check!(TinyKernels, "tiny_kernels", "Many tiny kernels");

/// About what a launch takes, from C++ and from Python.
const LONGEST_TINY_SECONDS: f64 = 12e-6;
/// With more between two launches, the program's own work is what takes the time.
const LONGEST_LAUNCH_SECONDS: f64 = 100e-6;
/// What the driver's samples count as use between two close kernels.
const GAP_SECONDS: f64 = 2e-6;
/// With fewer for each wait, the waits are the cause.
pub const FEWEST_FOR_A_WAIT: f64 = 5.0;

/// The least that the program's other lines have computed between close calls.
fn other_work(feeding: &Feeding) -> f64 {
    let (times, calls) = (&feeding.times, &feeding.work.calls);
    let is_other =
        |at: &Place| is_own_code(at) && calls.iter().all(|it| !is_on_line(&it.place, at));
    let all =
        times.select(|it| it.activity == Activity::Computing && is_other(&it.place)).seconds();
    (all - feeding.pauses(|_| true) - (times.wall - feeding.window)).max(0.0)
}

fn finding(feeding: &Feeding) -> Option<Finding> {
    let work = feeding.work;
    let launches = work.sum(&[GpuCall::Kernel], |it| it.count as f64);
    let waits = feeding
        .waits()
        .filter(|it| it.kind == GpuCall::Wait)
        .map(|it| it.count as f64)
        .sum::<f64>();
    let others =
        feeding.waits().map(|it| it.seconds).chain(feeding.transfers().map(|it| it.0.seconds));
    let launching = feeding.window
        - feeding.pauses(|_| true)
        - feeding.each(others.sum())
        - other_work(feeding);
    let on_gpu = feeding.busy * f64::from(work.used_gpus) / launches;
    let between = launching / feeding.each(launches);
    if on_gpu > LONGEST_TINY_SECONDS
        || between > LONGEST_LAUNCH_SECONDS
        || launches < FEWEST_FOR_A_WAIT * waits
    {
        return None;
    }
    // A full queue holds up the launches, and then only the gaps between the kernels can be saved.
    let in_gaps = if feeding.is_timed || on_gpu > 2.5 * GAP_SECONDS { 0.0 } else { GAP_SECONDS };
    let launching = launching.min(feeding.idle() + in_gaps * feeding.each(launches));
    let kernels = work.calls.iter().filter(|it| it.kind == GpuCall::Kernel);
    let main = Feeding::main(kernels.clone(), |it| it.count as f64)?;
    let on_line = kernels.clone().filter(|it| is_on_line(&it.place, &main.place));
    let (at, share) =
        (place(&main.place), on_line.map(|it| it.count as f64).sum::<f64>() / launches);
    // The driver's samples take the gap between two close kernels for use.
    let bound = if feeding.is_timed { "" } else { "at most " };
    let text = format!(
        "The program launches {} kernels, one every {:.1} µs, which take {bound}{:.1} µs on average. {} of them come from {at}.",
        count(launches),
        1e6 * between,
        1e6 * on_gpu,
        percent(share),
    );
    let advice = match is_python(&main.place) {
        true => format!(
            "Give each operation more data, as with a larger batch. Or have the code around {at} fused or \
             replayed: torch.compile with mode=\"reduce-overhead\", a CUDA graph, or jax.jit."
        ),
        false => format!(
            "Do the work of many launches in {at} with one kernel, or record them as a CUDA graph."
        ),
    };
    let title = format!("Launching tiny kernels takes {}", feeding.times.of_run(launching));
    let is_explained = |entry: &Entry| {
        entry.activity == Activity::Gpu
            || kernels.clone().any(|it| is_on_line(&it.place, &entry.place))
    };
    feeding.finding(launching, is_explained, [title, text, advice], &main.place)
}

struct TinyKernels;

impl Check for TinyKernels {
    const ORDER: u32 = 41;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Feeding::new(evidence)?)))
    }
}
