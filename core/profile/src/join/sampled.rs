//! Adds stack samples to exact times.
//!
//! The time of a function that was timed stays as it is. Samples only divide its own time: among
//! its lines, and among the callees that were throttled, filtered or never instrumented. Samples
//! outside all such functions add their time to the profile.

use std::collections::{BTreeMap, HashMap, HashSet};

use perfrig_sdk::profile::{Cost, Frame, FrameKind, Metric, Profile, Thread};

use super::part::{Part, find_thread, thread_like};
use super::placing::{ExactTree, Placed, Placement, is_code};
use crate::marks::{MPI_LIBRARY, RECORDING_OFF, USER_PARADIGM};
use crate::text::{duration, some_of};

/// With fewer samples, chance would decide who gets a function's time.
const FEWEST_SAMPLES: f64 = 4.5;
/// If a function has this much more in samples than it had time, and more than chance explains,
/// some are another's. A chain of tail calls leaves only its first function on the stack.
const MOST_EXCESS: f64 = 1.1;
const CHANCE_DEVIATIONS: f64 = 3.0;
/// Less time outside the timed functions is the loader's, a shell's or a helper thread's.
const NOTABLE_SHARE: f64 = 0.02;
const NOTABLE_SECONDS: f64 = 0.1;

/// The hooks have timed OpenMP's waits and MPI's calls themselves, and leave idle workers out.
fn is_in_runtime(frame: &Frame) -> bool {
    (frame.paradigm == "openmp" && frame.role != "parallel") || frame.name == MPI_LIBRARY
}

fn time_by_path(thread: &Thread, time: u32) -> HashMap<u32, f64> {
    let mut by_path = HashMap::new();
    for cost in thread.costs.iter().filter(|cost| cost.metric == time) {
        *by_path.entry(cost.path).or_default() += cost.value;
    }
    by_path
}

/// Whether `sampled` seconds are more than fit into `room`, which is a part of `timed` seconds.
fn exceeds(sampled: f64, room: f64, timed: f64, period: f64) -> bool {
    let chance = CHANCE_DEVIATIONS * (timed * period).sqrt() + FEWEST_SAMPLES * period;
    sampled > MOST_EXCESS * room + chance
}

/// `unplaced` has the seconds, by function, of the samples that fit no call path.
fn caveat_on(unplaced: BTreeMap<&str, f64>, notable_seconds: f64) -> Option<String> {
    let seconds: f64 = unplaced.values().sum();
    let mut heaviest = Vec::from_iter(unplaced);
    heaviest.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    (seconds >= notable_seconds).then(|| {
        format!(
            "about {} of CPU time in code without hooks count as their callers' own, since the \
             samples do not tell those callers: {}",
            duration(seconds),
            some_of(heaviest.into_iter().map(|(name, _)| name))
        )
    })
}

pub fn add<'a>(whole: &mut Profile, part: &mut Part<'a>, excluded: &dyn Fn(&Frame) -> bool) {
    let profile = part.profile;
    let (Some(exact), Some(mut samples), Some(time)) = (
        whole.details.exact.clone(),
        profile.details.samples.clone(),
        whole.metric_named(Metric::TIME),
    ) else {
        return;
    };
    // No stack shows which of a function's own regions it was in.
    let in_regions =
        whole.paths.list().iter().filter(|path| whole.frames[path.frame].paradigm == USER_PARADIGM);
    let with_regions: HashSet<u32> = in_regions.filter_map(|path| path.caller).collect();
    let tree = ExactTree::of(whole, exact.throttled);
    let anchor = |path: &u32| {
        let cost = Cost { path: *path, metric: time, value: 0.0 };
        match tree.place(whole, part, &HashMap::new(), &cost) {
            Placement::Known(placed) | Placement::WithoutCallers(placed) => {
                placed.anchor.unwrap_or(0)
            }
            Placement::Lost => 0,
        }
    };
    let anchors = profile.details.anchors.iter().map(anchor).collect();
    whole.details.anchors = anchors;
    if whole.frames.list().iter().any(|frame| frame.name == RECORDING_OFF) {
        let text = "code without hooks counts as its callers' own time, since samples do not tell when recording was off";
        whole.details.caveats.insert(text.into());
        return;
    }
    let period = samples.seconds / samples.count.max(1) as f64;
    let fewest_seconds = FEWEST_SAMPLES * period;
    let total: f64 = whole.costs(time).map(|cost| cost.value).sum();
    let notable_seconds = (NOTABLE_SHARE * total).max(NOTABLE_SECONDS).max(fewest_seconds);
    let mut unplaced = BTreeMap::new();
    let mut leave_unplaced = |part: &Part<'a>, path: u32, seconds: f64| {
        if let Some(name) = tree.untimed_function(part, path) {
            *unplaced.entry(name).or_default() += seconds;
        }
    };
    let mut giver = Giver { part, time };
    let mut outside: Vec<(&Thread, Vec<Placed>)> = Vec::new();

    for thread in &profile.threads {
        let position = find_thread(whole, thread);
        let own = position.map(|position| time_by_path(&whole.threads[position], time));
        let mut own = own.unwrap_or_default();
        let is_measured = thread.pid == 0 || exact.pids.contains(&thread.pid);
        let (mut inside, mut rest) = (BTreeMap::<u32, Vec<Placed>>::new(), Vec::new());
        let mut without_callers = Vec::new();
        for cost in &thread.costs {
            let placement = match is_measured {
                true if is_in_runtime(profile.frame_of(cost.path)) => continue,
                true => tree.place(whole, giver.part, &own, cost),
                false => Placement::Known(Placed {
                    anchor: None,
                    stack: giver.part.stack(cost.path),
                    seconds: cost.value,
                }),
            };
            let (mut placed, has_callers) = match placement {
                Placement::Known(placed) => (placed, true),
                Placement::WithoutCallers(placed) => (placed, false),
                Placement::Lost => {
                    leave_unplaced(giver.part, cost.path, cost.value);
                    continue;
                }
            };
            if placed.anchor.is_some_and(|anchor| with_regions.contains(&anchor)) {
                continue;
            }
            let callees = placed.stack.split_off(placed.anchor.is_some().into());
            placed.stack.extend(callees.into_iter().filter(|step| {
                !is_code(profile.frame_of(*step)) || !excluded(profile.frame_of(*step))
            }));
            match placed.anchor.filter(|anchor| is_code(whole.frame_of(*anchor))) {
                Some(anchor) => inside.entry(anchor).or_default().push(placed),
                None if has_callers => rest.push(placed),
                None => without_callers.push(placed),
            }
        }
        // What the timed functions have no room for was spent outside them.
        let in_code = own.iter().filter(|(path, _)| is_code(whole.frame_of(**path)));
        let timed: f64 = in_code.map(|(_, seconds)| seconds).sum();
        let explained: f64 = inside.values().map(|placed| sum(placed)).sum();
        let room = (timed - explained * (1.0 + thread.waiting_for_cpu)).max(0.0);
        let sampled = sum(&without_callers);
        let share_inside = if exceeds(sampled, room, timed, period) { room / sampled } else { 1.0 };
        for mut sample in without_callers {
            leave_unplaced(giver.part, sample.innermost(), share_inside * sample.seconds);
            sample.seconds *= 1.0 - share_inside;
            rest.extend((share_inside < 1.0).then_some(sample));
        }
        for (anchor, mut placed) in inside {
            keep_notable_callees(profile, &mut placed, fewest_seconds);
            let (sampled, timed) = (sum(&placed), own.get(&anchor).copied().unwrap_or(0.0));
            if exceeds(sampled, timed, timed, period) {
                for sample in &placed {
                    leave_unplaced(giver.part, sample.innermost(), sample.seconds);
                }
            } else if let Some(position) =
                position.filter(|_| sampled >= fewest_seconds && timed > 0.0)
            {
                // What is left was spent asleep or in the kernel, and stays with the function.
                let factor = (1.0 + thread.waiting_for_cpu).min(timed / sampled);
                giver.give(whole, position, &placed, factor, &mut own);
            }
        }
        outside.extend((!rest.is_empty()).then_some((thread, rest)));
    }

    let seconds: f64 = outside.iter().map(|(_, placed)| sum(placed)).sum();
    if seconds >= notable_seconds {
        for (thread, placed) in outside {
            let position = thread_like(whole, thread);
            let mut own = time_by_path(&whole.threads[position], time);
            giver.give(whole, position, &placed, 1.0 + thread.waiting_for_cpu, &mut own);
        }
        giver.part.add_sentences(whole);
        if whole.threads.iter().any(|thread| !thread.is_exact && !exact.pids.contains(&thread.pid))
        {
            let text = "some processes are not instrumented, so they have time from samples, and no visits";
            whole.details.caveats.insert(text.into());
        }
    } else {
        samples.unsampled.clear();
    }
    whole.details.caveats.extend(caveat_on(unplaced, notable_seconds));
    if !profile.details.incomplete.is_empty() {
        let text =
            "after the last saved samples, code without hooks counts as its callers' own time";
        whole.details.caveats.insert(text.into());
    }
    whole.details.samples = Some(samples);
}

/// A callee with few samples counts as the timed function's own line, and so does the kernel.
fn keep_notable_callees(profile: &Profile, placed: &mut [Placed], fewest_seconds: f64) {
    let callee = |stack: &[u32]| {
        let depth = (1..stack.len())
            .find(|depth| profile.frame_of(stack[*depth]).kind != FrameKind::Inlined)?;
        Some((depth, profile.paths[stack[depth]].frame))
    };
    let mut by_callee: HashMap<u32, f64> = HashMap::new();
    for sample in &*placed {
        callee(&sample.stack)
            .inspect(|(_, frame)| *by_callee.entry(*frame).or_default() += sample.seconds);
    }
    for sample in placed {
        if let Some((depth, frame)) = callee(&sample.stack)
            && (by_callee[&frame] < fewest_seconds || !is_code(&profile.frames[frame]))
        {
            sample.stack.truncate(depth);
        }
    }
}

fn sum(placed: &[Placed]) -> f64 {
    placed.iter().map(|sample| sample.seconds).sum()
}

/// The exact path `anchor`, at the line of the path `step` of `samples` that stands for it.
fn at_line(whole: &mut Profile, anchor: u32, samples: &Profile, step: u32) -> u32 {
    let (sampled, mut path) = (samples.frame_of(step), whole.paths[anchor]);
    path.line = samples.paths[step].line;
    if sampled.role != "parallel" || !whole.frame_of(anchor).module.is_empty() {
        return whole.paths.number(&path);
    }
    // Only the samples tell the parallel regions of plain modules apart.
    let mut body = Frame::native(&sampled.name.replace("!$omp parallel", "omp construct"));
    (body.module, body.file, body.line) =
        (sampled.module.clone(), sampled.file.clone(), sampled.line);
    whole.enter(Some(anchor), &body, path.line)
}

struct Giver<'a, 'b> {
    part: &'a mut Part<'b>,
    time: u32,
}

impl Giver<'_, '_> {
    /// Gives the samples' paths their time, and takes it from their anchors as far as `own` lasts.
    fn give(
        &mut self,
        whole: &mut Profile,
        position: usize,
        placed: &[Placed],
        factor: f64,
        own: &mut HashMap<u32, f64>,
    ) {
        let profile = self.part.profile;
        for Placed { anchor, stack, seconds } in placed {
            let seconds = factor * seconds;
            let (mut under, mut stack) = (None, stack.clone());
            if let Some(anchor) = *anchor {
                under = Some(at_line(whole, anchor, profile, stack.remove(0)));
            }
            // The call that ran another program by `exec` was timed until that program ended.
            if let Some(timed) = anchor.or(whole.threads[position].open_path) {
                let left = own.entry(timed).or_default();
                let taken = left.min(seconds);
                *left -= taken;
                whole.threads[position].add(timed, self.time, -taken);
            }
            if let Some(path) = self.part.copy(whole, under, &stack) {
                whole.threads[position].add(path, self.time, seconds);
            }
        }
    }
}
