//! A wait for the GPU in each step, so that host and GPU take turns.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Entry, GpuCall};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::count;

use crate::feeding::{FEWEST_STEPS, Feeding};
use crate::group::is_on_line;
use crate::python::is_python;
use crate::tiny_kernels::FEWEST_FOR_A_WAIT;
use crate::words::{in_call, place};

export_check!(GpuWaits, "gpu_waits", "A wait for the GPU in each step");

/// Programs start CUDA with a `cudaFree(0)`, which takes less.
const LEAST_FREEING_SECONDS: f64 = 1.5;

fn finding(feeding: &Feeding) -> Option<Finding> {
    let repeated = feeding.waits().filter(|it| feeding.each(it.count as f64) >= FEWEST_STEPS);
    let main = Feeding::main(repeated.clone(), |it| it.seconds)?;
    let waiting = feeding.each(repeated.clone().map(|it| it.seconds).sum());
    let copying = feeding.each(feeding.transfers().map(|(_, seconds)| seconds).sum());
    let idle = feeding.idle_between_calls() - if feeding.is_timed { copying } else { 0.0 };
    // Without the waits, the host's work and the GPU's would overlap. After a tiny kernel, the wait
    // itself is the work.
    let launches = feeding.work.sum(&[GpuCall::Kernel, GpuCall::Graph], |it| it.count as f64);
    let is_each_launch = launches < FEWEST_FOR_A_WAIT * main.count as f64;
    let seconds = if is_each_launch { idle.min(2.0 * waiting) } else { idle.min(waiting) };
    if copying > 0.5 * waiting {
        return None;
    }
    let (at, times) = (place(&main.place), count(feeding.each(main.count as f64)));
    let text = format!(
        "The program waits for it {times} times {}. After each wait the GPU has nothing to do until the next launch.",
        in_call(&main.place)
    );
    let advice = match main.kind {
        _ if is_python(&main.place) => format!(
            "Keep the values on the GPU in {at}, and fetch them only every few hundred steps. item(), cpu(), \
             float(), print() and an 'if' on a tensor all wait, and so does a copy to the GPU without non_blocking."
        ),
        GpuCall::Wait => format!(
            "Remove the wait in {at}, since a stream keeps its order, or wait only every few hundred steps."
        ),
        _ => format!(
            "Keep the values that {at} copies on the GPU, and copy them only every few hundred steps."
        ),
    };
    let what = if main.kind == GpuCall::Wait { "A synchronisation" } else { "A small copy" };
    let title = format!("{what} in each step costs {}", feeding.times.of_run(seconds));
    let is_explained = |entry: &Entry| {
        entry.activity == Activity::Gpu
            || repeated.clone().any(|it| is_on_line(&it.place, &entry.place))
    };
    feeding.finding(seconds, is_explained, [title, text, advice], &main.place)
}

/// Only samples show these calls. Freeing waits for the GPU.
fn allocating(feeding: &Feeding) -> Option<Finding> {
    let in_calls = |names: [&str; 2]| {
        feeding
            .times
            .select(|it| it.activity == Activity::Gpu && names.contains(&it.place.call.as_str()))
    };
    let (frees, allocations) =
        (in_calls(["cudaFree", "cuMemFree"]), in_calls(["cudaMalloc", "cuMemAlloc"]));
    let main = frees.main().filter(|_| frees.seconds() >= LEAST_FREEING_SECONDS)?;
    let beside = allocations.filter(|it| it.place.function == main.place.function);
    let seconds = (frees.seconds() + beside.seconds())
        .min(feeding.idle() - feeding.pauses(|it| it.activity != Activity::Gpu));
    let title =
        format!("Allocating and freeing the GPU's memory costs {}", feeding.times.of_run(seconds));
    let text = format!(
        "The program spends {:.1} s {}, which waits for the GPU each time.",
        main.seconds,
        in_call(&main.place)
    );
    let advice = format!(
        "Allocate the memory that {} frees once, before the loop, or use cudaMallocAsync and cudaFreeAsync.",
        place(&main.place)
    );
    feeding.finding(
        seconds,
        |entry| entry.activity == Activity::Gpu,
        [title, text, advice],
        &main.place,
    )
}

struct GpuWaits;

impl Check for GpuWaits {
    const ORDER: u32 = 41;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let feeding = Feeding::new(evidence)?;
        Ok(Vec::from_iter(finding(&feeding).or_else(|| allocating(&feeding))))
    }
}
