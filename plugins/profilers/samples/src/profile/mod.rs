//! Makes a rank's profile of its samples, with sentences on what it lacks.

mod account;
mod course;
mod files;
mod generated;
mod gpu;
mod heap;
mod locations;
mod loops;
mod namer;
mod names;
mod paths;
mod places;
mod python;
mod sites;
mod teams;

use std::collections::{BTreeMap, BTreeSet};

use perfrig_profile::explain_missed_time;
use perfrig_sdk::profile::{Metric, Profile, Samples};

use self::namer::Namer;
use self::names::Codes;
use self::paths::Paths;
use crate::gather::{Frame, Stacks};
use crate::parallel::Process;
use crate::reader::Observed;
use crate::watch::FileCounts;

/// A smaller share of the time is not worth a sentence.
const NOTABLE: f64 = 0.05;
/// Each thread ends some way into a period, and parts of `exec` and `exit` are not sampled.
const UNAVOIDABLE_SECONDS: f64 = 0.03;
const WORTH_A_PROFILE_SECONDS: f64 = 0.1;

/// `cpu_seconds` is what the program has used, by the kernel's account, once it has ended.
pub fn build(
    observed: &Observed,
    rank: Option<u32>,
    with_sources: bool,
    cpu_seconds: Option<f64>,
) -> Profile {
    let Observed { stacks, watch } = observed;
    let mut codes = Codes::look_up(stacks, with_sources);
    generated::add_names(stacks, &mut codes);
    let paths = Paths::of(stacks, &codes);
    let mut builder = locations::lay_out(stacks, &codes, &paths);
    let recorder = watch.threads.parallel.as_ref().filter(|it| !it.processes.is_empty());
    let nodes = account::nodes(watch).chain(recorder.into_iter().flat_map(sites::nodes));
    let nodes = nodes.chain(watch.threads.files.iter().flat_map(FileCounts::nodes));
    let heaps = heap::Shown::of(watch);
    let mut namer = Namer::new(&mut builder, watch, nodes.chain(heaps.nodes()));
    let gpu = recorder.and_then(|recorder| gpu::add(recorder, &mut namer));
    let mut account = account::of(&mut namer, rank, gpu);
    // Only at the end, when it takes no time from the program.
    account.code = cpu_seconds.and_then(|_| loops::of(&mut namer, &account));
    account.heaps = heaps.named(&mut namer, rank);
    account.caveats.extend(recorder.and_then(|_| cost_of_counting(stacks, &paths)));
    let recorder = recorder.filter(|it| it.processes.values().any(Process::is_parallel));
    let record = recorder.map(|recorder| (sites::record(recorder, &mut namer), &recorder.stem));
    let mut profile = builder.profile;
    if let Some(((record, anchors), stem)) = record {
        match record.save(stem) {
            Ok(()) => profile.details.anchors = anchors,
            Err(why) => {
                profile
                    .details
                    .caveats
                    .insert(format!("the calls of MPI and OpenMP are lost: {why}"));
            }
        }
    }
    let mut samples = Samples::default();
    (samples.count, samples.seconds) = (stacks.count, stacks.seconds);
    samples.missed_seconds = (cpu_seconds.unwrap_or(0.0) - stacks.seconds).max(0.0);
    if samples.missed_share() > NOTABLE && samples.missed_seconds > UNAVOIDABLE_SECONDS {
        samples.unsampled = what_is_missed(stacks);
    }
    let details = &mut profile.details;
    (details.samples, details.account) = (Some(samples), Some(account));
    details.caveats.extend(caveats(stacks, &paths, &codes));
    details.caveats.extend(generated::caveats(stacks, &paths, NOTABLE));
    if stacks.tree.iter().any(|(_, node)| node.frame == Frame::Collapsed) {
        details.collapsed.insert(format!(
            "after the first {} call paths, functions are under COLLAPSE without their callers; {}",
            stacks.path_limit,
            perfrig_machine::limits::remedy_for_paths()
        ));
    }
    profile
}

/// For too few samples to make a profile. The account stays, and so do waits that are long enough.
pub fn without_samples(mut profile: Profile) -> Profile {
    let wait_time = profile.metric_named(Metric::WAIT_TIME);
    let waits = wait_time.into_iter().flat_map(|metric| profile.costs(metric));
    let is_worth_it = waits.map(|cost| cost.value).sum::<f64>() >= WORTH_A_PROFILE_SECONDS;
    let mut bare = Profile::default();
    bare.details.account = profile.details.account.take();
    if is_worth_it {
        (bare.frames, bare.resources, bare.paths) =
            (profile.frames, profile.resources, profile.paths);
        (bare.metrics, bare.threads) = (profile.metrics, profile.threads);
        for thread in &mut bare.threads {
            thread.costs.retain(|cost| Some(cost.metric) == wait_time);
        }
        (bare.details.samples, bare.details.anchors) =
            (Some(Samples::default()), profile.details.anchors);
    }
    bare
}

/// For too few samples to make a profile: what they miss, if the program has used the time for one.
pub fn why_so_few(stacks: &Stacks, cpu_seconds: f64) -> Option<String> {
    let missed_seconds = cpu_seconds - stacks.seconds;
    (missed_seconds > stacks.seconds.max(WORTH_A_PROFILE_SECONDS)).then(|| {
        explain_missed_time(missed_seconds / cpu_seconds, &Vec::from_iter(what_is_missed(stacks)))
    })
}

/// Hooks have their own estimate of what they cost.
fn cost_of_counting(stacks: &Stacks, paths: &Paths) -> Option<String> {
    let threads = stacks.times.processes.values().flat_map(|process| &process.threads);
    let times = threads.flat_map(|thread| &thread.nanoseconds);
    let own = times.filter(|(node, _)| paths.positions[**node as usize].is_measuring);
    let seconds: f64 = own.map(|(_, time)| 1e-9 * *time as f64).sum();
    (!stacks.has_hooks && seconds > (NOTABLE * stacks.seconds).max(UNAVOIDABLE_SECONDS)).then(|| {
        "calls of MPI, OpenMP or CUDA are so frequent that counting them takes over 5% of the CPU time, \
         which the calling lines have as their own; --set samples.parallel=false leaves them uncounted".into()
    })
}

fn caveats(stacks: &Stacks, paths: &Paths, codes: &Codes) -> Vec<String> {
    let threads = stacks.times.processes.values().flat_map(|process| &process.threads);
    let (mut cut, mut unread, mut unnamed) = (0, 0, BTreeMap::<u32, u64>::new());
    for (node, time) in threads.chain([&stacks.times.others]).flat_map(|thread| &thread.nanoseconds)
    {
        let position = paths.positions[*node as usize];
        cut += if position.lacks_callers { *time } else { 0 };
        unread += if position.lacks_python { *time } else { 0 };
        let code = codes.functions.get(&stacks.tree[*node].frame).filter(|code| !code.has_symbol);
        let code = code.filter(|code| code.function.name != names::GENERATED);
        let shown = &paths.tree.frame_of(position.path).name;
        if let Some(code) = code.filter(|code| shown.ends_with(&code.function.name)) {
            *unnamed.entry(code.module).or_default() += time;
        }
    }
    let is_notable = |time: u64| time as f64 / 1e9 > NOTABLE * stacks.seconds;
    let file = |(module, time): (u32, u64)| {
        let path = &stacks.modules.list[module as usize].path;
        let is_file = path.is_absolute();
        Some(path.file_name().filter(|_| is_file && is_notable(time))?.to_string_lossy())
    };
    let files: BTreeSet<_> = unnamed.into_iter().filter_map(file).collect();
    let unnamed = (!files.is_empty()).then(|| {
        let files = Vec::from_iter(files).join(", ");
        format!("some functions have no names, for want of symbols or a debug file for {files}")
    });
    let cut = is_notable(cut).then(|| {
        "some time is under [unknown callers], since its code has no unwind tables, or its stack is \
         very deep and had changed before it was read".into()
    });
    let unread = is_notable(unread).then(|| {
        "some time is under [Python frames not read], since its thread had moved on before they were \
         read, or its memory may not be read".into()
    });
    unnamed.into_iter().chain(cut).chain(unread).chain(stacks.python.caveats.clone()).collect()
}

fn what_is_missed(stacks: &Stacks) -> BTreeSet<String> {
    let reach = stacks.reach.as_ref();
    let no_kernel = reach.and_then(|reach| reach.no_kernel.as_ref());
    let causes = [
        no_kernel
            .zip(stacks.no_timers.as_ref())
            .map(|(why, and)| format!("time in the kernel, since {why} and {and}")),
        stacks.has_lost_records.then(|| "times when perfrig fell behind".into()),
        stacks.was_throttled.then(|| "times over kernel.perf_event_max_sample_rate".into()),
        reach
            .filter(|reach| !reach.has_all_cpus)
            .map(|_| "CPUs outside the affinity at the start".into()),
        reach.is_none().then(|| "static programs".into()),
        Some("programs that are setuid or cannot be read".into()),
        Some("very short threads and processes".into()),
    ];
    let needs_timers = reach.is_none() || no_kernel.is_some();
    let untimed = stacks.unsampled.iter().filter(|_| needs_timers).map(|what| what.to_string());
    causes.into_iter().flatten().chain(untimed).collect()
}
