//! A GPU that has nothing to do while the program does something else, such as loading data.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Entry, Kind, Pause, Place};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::percent;

use crate::feeding::Feeding;
use crate::group::{heaviest, is_on_line, is_work};
use crate::python::{is_import, is_python};
use crate::words::{in_call, is_own_code, name, place};

export_check!(StarvedGpu, "starved_gpu", "A GPU that waits for the CPU");

/// CUDA's libraries need a few seconds to load and to choose their kernels.
const LEAST_SECONDS_ONCE: f64 = 5.0;
const FEWEST_SAMPLES: u64 = 10;
/// A function with less of the pauses is not their cause.
const LEAST_OF_PAUSES: f64 = 0.2;

/// Imports have a check of their own.
fn is_of(pause: &Pause, is_once: bool) -> bool {
    pause.is_once == is_once && !is_import(&pause.place)
}

/// The least and the most for which the GPU was idle in those pauses.
fn idle_in(feeding: &Feeding, is_once: bool) -> [f64; 2] {
    let (own, others) =
        (feeding.pauses(|it| is_of(it, is_once)), feeding.pauses(|it| !is_of(it, is_once)));
    let waiting = feeding.each(feeding.waits().map(|it| it.seconds).sum());
    // It may have been idle all the while that the process neither paused nor waited for it.
    let elsewhere = (feeding.window - own - waiting).max(others);
    let after_waits = feeding.pauses(|it| is_of(it, is_once) && it.follows_wait);
    let most = own.min(feeding.idle());
    [(feeding.idle() - elsewhere).max(after_waits.min(feeding.idle() - others)).min(most), most]
}

/// Its program, and the function that holds its code. At a script's top level, each line is its own.
fn compiled(at: &Place) -> (&str, &str, Option<u32>) {
    let function = if at.inlined_in.is_empty() { &at.function } else { &at.inlined_in };
    (&at.program, function, at.line.filter(|_| function == "<module>"))
}

fn advice(main: &Pause, who: &str) -> String {
    let at = if main.place.inlined_in.is_empty() { place(&main.place) } else { who.into() };
    match main.activity.kind() {
        _ if main.is_once => {
            format!("Make {at} faster, or do that work in a job of its own that has no GPU.")
        }
        _ if is_python(&main.place) && main.place.function.ends_with("__getitem__") => format!(
            "Give the DataLoader that calls {at} worker processes, with num_workers near the number of \
             cores and pin_memory=True. Or prepare the data once beforehand."
        ),
        _ if main.place.call.contains("DataLoader") && is_work(main.activity) => format!(
            "Give the DataLoader that {at} reads worker processes, with num_workers near the number of \
             cores and pin_memory=True."
        ),
        _ if main.place.call.contains("DataLoader") => format!(
            "Raise num_workers of the DataLoader that {at} reads, and ask for as many cores. If they are \
             all busy, prepare the data once beforehand."
        ),
        Kind::Io => {
            format!("Have another thread or process do the input or output of {at} ahead of time.")
        }
        Kind::Sleep => {
            format!("Remove the sleep in {at}, or give the GPU its next work before it.")
        }
        Kind::Mpi => format!("Launch the work that needs no messages before the call in {at}."),
        Kind::Locks => {
            format!("Speed up the threads that {at} waits for, or have more of them work ahead.")
        }
        _ => format!(
            "Move the work of {at} to the GPU, or have other threads or processes do it ahead while the \
             GPU computes."
        ),
    }
}

fn finding<'a>(feeding: &Feeding<'a>, is_once: bool) -> Option<Finding> {
    let ([least, most], times) = (idle_in(feeding, is_once), &feeding.times);
    if !times.matters(times.on_cpus(least)) || is_once && least < LEAST_SECONDS_ONCE {
        return None;
    }
    // A pause that follows no wait may be hidden behind the GPU's work, wholly or in part.
    let [sure, unsure] = [true, false]
        .map(|waited| feeding.pauses(|it| is_of(it, is_once) && it.follows_wait == waited));
    let part = ((least - sure) / unsure.max(1e-9)).clamp(0.0, 1.0);
    let weight = |it: &Pause| it.seconds * if it.follows_wait { 1.0 } else { part };
    let pauses = feeding.work.pauses.iter().filter(|it| is_of(it, is_once));
    let placed =
        pauses.clone().filter(|it| !it.place.program.is_empty() && it.activity != Activity::Gpu);
    let in_function =
        |main: &'a Pause| placed.clone().filter(|it| compiled(&it.place) == compiled(&main.place));
    let function = heaviest(placed.clone(), |it| in_function(it).map(weight).sum())?;
    let on_line = |main: &Pause| {
        in_function(function)
            .filter(|it| is_on_line(&it.place, &main.place))
            .map(weight)
            .sum::<f64>()
    };
    let main = heaviest(in_function(function), |it| on_line(it) + 1e-3 * weight(it))?;
    let share = in_function(main).map(weight).sum::<f64>() / pauses.map(weight).sum::<f64>();
    if in_function(main).map(|it| it.samples).sum::<u64>() < FEWEST_SAMPLES
        || share < LEAST_OF_PAUSES
    {
        return None;
    }
    let who = match compiled(&main.place) {
        (_, function, None) if is_own_code(&main.place) => name(function),
        _ => place(&main.place),
    };
    let mut text = format!(
        "For {:.1} s it is given nothing new. {} of that is spent in {who}, above all {} {}.",
        feeding.pauses(|it| is_of(it, is_once)),
        percent(share),
        main.activity.in_words(),
        in_call(&main.place),
    );
    let is_elsewhere = |at: &Place| {
        let known =
            feeding.work.calls.iter().map(|it| &it.place).chain(placed.clone().map(|it| &it.place));
        is_own_code(at)
            && !is_import(at)
            && known.into_iter().all(|it| compiled(it) != compiled(at))
    };
    let workers = times.select(|it| it.activity == Activity::Computing && is_elsewhere(&it.place));
    let waits = matches!(main.activity.kind(), Kind::Io | Kind::Locks);
    let worker = workers.main().filter(|it| waits && it.seconds > 0.2 * most).map(|it| &it.place);
    text.extend(worker.map(|it| format!(" Meanwhile the heaviest work is in {}.", place(it))));
    let is_explained = |entry: &Entry| {
        let mut causes = in_function(main).map(|it| &it.place).chain(worker);
        !is_import(&entry.place) && causes.any(|it| compiled(it) == compiled(&entry.place))
    };
    let verb = if is_work(main.activity) { "runs" } else { "waits" };
    let title = format!("The GPU is idle for {} while {who} {verb}", times.of_run(most));
    feeding.finding(most, is_explained, [title, text, advice(main, &who)], &main.place)
}

struct StarvedGpu;

impl Check for StarvedGpu {
    const ORDER: u32 = 41;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let feeding = Feeding::new(evidence)?;
        Ok([false, true].into_iter().filter_map(|is_once| finding(&feeding, is_once)).collect())
    }
}
