//! Adds stack samples to exact times.
//!
//! The time of a function that was timed stays as it is. Samples only divide its own time: among
//! its lines, and among the callees that were throttled, filtered or never instrumented. Samples
//! outside all such functions add their time to the profile.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use perfrig_sdk::profile::{CallPath, Cost, Frame, FrameKind, Metric, Profile, Thread};

use super::part::{Part, find_thread, thread_like};
use crate::marks::MPI_LIBRARY;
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
    /// The parallel regions of each module. Those of plain modules are one, without name or module.
    regions: HashMap<String, Vec<u32>>,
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
        let mut regions = HashMap::<_, Vec<u32>>::new();
        for (number, frame) in whole.frames.iter().filter(|(_, frame)| frame.role == "parallel") {
            regions.entry(frame.module.clone()).or_default().push(number);
        }
        let (frames, paths) = (whole.frames.list().len() as u32, whole.paths.list().len() as u32);
        Self { frames, paths, throttled, timed, regions }
    }

    fn callee(&self, whole: &mut Profile, caller: Option<u32>, frame: u32) -> Option<u32> {
        whole.paths.find(&CallPath::new(caller, frame)).filter(|path| *path < self.paths)
    }

    /// The timed regions that a sampled one may be. Without source lines, their names differ.
    fn regions_like(&self, whole: &mut Profile, sampled: &Frame, caller: Option<u32>) -> Vec<u32> {
        let all = self.regions.get(&sampled.module).or(self.regions.get(""));
        let all = all.filter(|_| sampled.role == "parallel").cloned().unwrap_or_default();
        let is_started_here = |region: &u32| self.callee(whole, caller, *region).is_some();
        let started_here: Vec<u32> = all.iter().copied().filter(is_started_here).collect();
        if started_here.is_empty() { all } else { started_here }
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
            // In a thread without exact time, no timed function can be among those.
            is_lost |= sampled.kind == FrameKind::UnknownCallers && !own.is_empty();
            let mut frame = part.known_frame(*step, self.frames);
            if frame.is_none() && sampled.role == "parallel" {
                match self.regions_like(whole, sampled, anchor)[..] {
                    [] => {}
                    [only] => frame = Some(only),
                    _ => is_lost = true,
                }
            }
            let Some(frame) = frame.filter(|frame| !self.throttled.contains(frame)) else {
                continue;
            };
            let callee = self.callee(whole, anchor, frame);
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
        stack.drain(..start);
        (!is_lost).then_some(Placed { anchor, stack, seconds: cost.value })
    }

    /// The function that a sample is in, unless that has time of its own.
    fn untimed_function<'a>(&self, part: &Part<'a>, path: u32) -> Option<&'a str> {
        let profile = part.profile;
        let step = profile.stack(path).find(|step| {
            is_code(profile.frame_of(*step)) && profile.frame_of(*step).kind != FrameKind::Inlined
        })?;
        let known = part.known_frame(step, self.frames);
        let is_timed = known.is_some_and(|frame| self.timed.contains_key(&frame));
        let frame = profile.frame_of(step);
        (!is_timed && frame.role != "parallel").then_some(&frame.name)
    }
}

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
    let tree = ExactTree::of(whole, exact.throttled);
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
        for cost in &thread.costs {
            let placed = match is_measured {
                true if is_in_runtime(profile.frame_of(cost.path)) => continue,
                true => tree.place(whole, giver.part, &own, cost),
                false => Some(Placed {
                    anchor: None,
                    stack: giver.part.stack(cost.path),
                    seconds: cost.value,
                }),
            };
            let Some(mut placed) = placed else {
                leave_unplaced(giver.part, cost.path, cost.value);
                continue;
            };
            let callees = placed.stack.split_off(placed.anchor.is_some().into());
            placed.stack.extend(callees.into_iter().filter(|step| {
                !is_code(profile.frame_of(*step)) || !excluded(profile.frame_of(*step))
            }));
            match placed.anchor.filter(|anchor| is_code(whole.frame_of(*anchor))) {
                Some(anchor) => inside.entry(anchor).or_default().push(placed),
                None => rest.push(placed),
            }
        }
        for (anchor, mut placed) in inside {
            keep_notable_callees(profile, &mut placed, fewest_seconds);
            let (sampled, timed) = (sum(&placed), own.get(&anchor).copied().unwrap_or(0.0));
            let chance = CHANCE_DEVIATIONS * (timed * period).sqrt() + fewest_seconds;
            if sampled > MOST_EXCESS * timed + chance {
                for sample in &placed {
                    let path = sample.stack[sample.stack.len() - 1];
                    leave_unplaced(giver.part, path, sample.seconds);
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
