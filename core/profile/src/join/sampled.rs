//! Adds stack samples to exact times.
//!
//! The time of a function that was timed stays as it is. Samples only divide its own time: among
//! its lines, and among the callees that were throttled, filtered or never instrumented. Samples
//! outside all such functions add their time to the profile.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use perfrig_sdk::profile::{CallPath, Cost, Frame, FrameKind, Metric, Profile, Thread};

use super::part::{Part, find_thread, thread_like};

/// With fewer samples, chance would decide who gets a function's time.
const FEWEST_SAMPLES: f64 = 4.5;
/// If a function has this much more in samples than it had time, they are somebody else's.
const MOST_EXCESS: f64 = 1.5;
/// Less time outside the timed functions is the loader's, a shell's or a helper thread's.
const NOTABLE_SHARE: f64 = 0.02;
const NOTABLE_SECONDS: f64 = 0.1;

/// A sampled stack, from the frame that stands for the exact path `anchor` inward.
struct Placed {
    anchor: Option<u32>,
    stack: Vec<u32>,
    seconds: f64,
}

/// The exact tree, as it was before any sample was added.
struct ExactTree {
    frames: u32,
    paths: u32,
    throttled: BTreeSet<u32>,
    /// The paths of each function that was timed.
    timed: HashMap<u32, Vec<u32>>,
    /// The parallel regions of code that is not instrumented, which have no name there.
    unnamed_region: Option<u32>,
}

fn is_code(frame: &Frame) -> bool {
    frame.role != "artificial"
}

impl ExactTree {
    fn of(whole: &Profile, throttled: BTreeSet<u32>) -> Self {
        let mut timed = HashMap::<_, Vec<u32>>::new();
        for (number, path) in whole.paths.iter() {
            if is_code(&whole.frames[path.frame]) && !throttled.contains(&path.frame) {
                timed.entry(path.frame).or_default().push(number);
            }
        }
        let is_unnamed =
            |(_, frame): &(u32, &Frame)| frame.role == "parallel" && frame.module.is_empty();
        let unnamed_region = whole.frames.iter().find(is_unnamed).map(|(number, _)| number);
        let (frames, paths) = (whole.frames.list().len() as u32, whole.paths.list().len() as u32);
        Self { frames, paths, throttled, timed, unnamed_region }
    }

    /// `None` for a sample that is in a timed function, but on no path that can be told. `own` has
    /// the thread's exact time by path.
    fn place(
        &self,
        whole: &mut Profile,
        part: &Part,
        own: &HashMap<u32, f64>,
        cost: &Cost,
    ) -> Option<Placed> {
        let mut stack = part.stack(cost.path);
        let (mut anchor, mut start, mut is_lost) = (None, 0, false);
        for (depth, step) in stack.iter().enumerate() {
            let sampled = part.profile.frame_of(*step);
            is_lost |= sampled.kind == FrameKind::UnknownCallers;
            let unnamed = self.unnamed_region.filter(|_| sampled.role == "parallel");
            let frame = part.known_frame(*step, self.frames).or(unnamed);
            let Some(frame) = frame.filter(|frame| !self.throttled.contains(frame)) else {
                continue;
            };
            let callee =
                whole.paths.find(&CallPath::new(anchor, frame)).filter(|path| *path < self.paths);
            // A stack lacks the callers that ended in tail calls, and those that were inlined.
            let below = || {
                let is_below = |path: &u32| {
                    anchor.is_none_or(|anchor| whole.stack(*path).any(|outer| outer == anchor))
                };
                let paths = self.timed.get(&frame)?.iter().copied().filter(is_below);
                let time = |path: &u32| own.get(path).copied().unwrap_or(0.0);
                paths.max_by(|a, b| time(a).total_cmp(&time(b)))
            };
            match callee.or_else(below) {
                Some(path) => (anchor, start, is_lost) = (Some(path), depth, false),
                None => is_lost |= self.timed.contains_key(&frame),
            }
        }
        // The hooks have timed OpenMP's waits themselves, and leave idle workers out.
        let last = part.profile.frame_of(cost.path);
        let is_runtime = last.paradigm == "openmp" && last.role != "parallel";
        stack.drain(..start);
        (!is_lost && !is_runtime).then_some(Placed { anchor, stack, seconds: cost.value })
    }
}

pub fn add(whole: &mut Profile, part: &mut Part, excluded: &dyn Fn(&Frame) -> bool) {
    let profile = part.profile;
    let (Some(exact), Some(mut samples), Some(time)) = (
        whole.details.exact.clone(),
        profile.details.samples.clone(),
        whole.metric_named(Metric::TIME),
    ) else {
        return;
    };
    let tree = ExactTree::of(whole, exact.throttled);
    let fewest_seconds = FEWEST_SAMPLES * samples.seconds / samples.count.max(1) as f64;
    let total: f64 = whole.costs(time).map(|cost| cost.value).sum();
    let mut giver = Giver { part, time, excluded };
    let mut outside: Vec<(&Thread, Vec<Placed>)> = Vec::new();

    for thread in &profile.threads {
        let position = find_thread(whole, thread);
        let costs = position.iter().flat_map(|position| &whole.threads[*position].costs);
        let mut own = HashMap::new();
        costs
            .filter(|cost| cost.metric == time)
            .for_each(|cost| *own.entry(cost.path).or_default() += cost.value);
        let is_measured = thread.pid == 0 || exact.pids.contains(&thread.pid);
        let (mut inside, mut rest) = (BTreeMap::<u32, Vec<Placed>>::new(), Vec::new());
        for cost in &thread.costs {
            let placed = match is_measured {
                true => tree.place(whole, giver.part, &own, cost),
                false => Some(Placed {
                    anchor: None,
                    stack: giver.part.stack(cost.path),
                    seconds: cost.value,
                }),
            };
            let Some(placed) = placed else { continue };
            match placed.anchor.filter(|anchor| is_code(whole.frame_of(*anchor))) {
                Some(anchor) => inside.entry(anchor).or_default().push(placed),
                None => rest.push(placed),
            }
        }
        for (anchor, mut placed) in inside {
            keep_notable_callees(profile, &mut placed, fewest_seconds);
            let (sampled, timed) = (sum(&placed), own.get(&anchor).copied().unwrap_or(0.0));
            let is_telling =
                (fewest_seconds..MOST_EXCESS * timed + fewest_seconds).contains(&sampled);
            if let Some(position) = position.filter(|_| is_telling && timed > 0.0) {
                // What is left was spent asleep or in the kernel, and stays with the function.
                let factor = (1.0 + thread.waiting_for_cpu).min(timed / sampled);
                giver.give(whole, position, &placed, factor, &mut own);
            }
        }
        outside.extend((!rest.is_empty()).then_some((thread, rest)));
    }

    let seconds: f64 = outside.iter().map(|(_, placed)| sum(placed)).sum();
    if seconds >= (NOTABLE_SHARE * total).max(NOTABLE_SECONDS).max(fewest_seconds) {
        for (thread, placed) in outside {
            let position = thread_like(whole, thread);
            let costs = whole.threads[position].costs.iter().filter(|cost| cost.metric == time);
            let mut own = HashMap::new();
            costs.for_each(|cost| *own.entry(cost.path).or_default() += cost.value);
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

struct Giver<'a, 'b> {
    part: &'a mut Part<'b>,
    time: u32,
    excluded: &'a dyn Fn(&Frame) -> bool,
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
                let mut at_line = whole.paths[anchor];
                at_line.line = profile.paths[stack.remove(0)].line;
                under = Some(whole.paths.number(&at_line));
                let left = own.entry(anchor).or_default();
                let taken = left.min(seconds);
                *left -= taken;
                whole.threads[position].add(anchor, self.time, -taken);
            }
            stack.retain(|step| {
                !is_code(profile.frame_of(*step)) || !(self.excluded)(profile.frame_of(*step))
            });
            if let Some(path) = self.part.copy(whole, under, &stack) {
                whole.threads[position].add(path, self.time, seconds);
            }
        }
    }
}
