//! Finds the timed call path that a stack sample belongs to.

use std::collections::{BTreeSet, HashMap};

use perfrig_sdk::profile::{CallPath, Cost, Frame, FrameKind, Profile};

use super::part::Part;

/// A sampled stack, from the frame that stands for the exact path `anchor` inward.
pub struct Placed {
    pub anchor: Option<u32>,
    pub stack: Vec<u32>,
    pub seconds: f64,
}

impl Placed {
    pub fn innermost(&self) -> u32 {
        self.stack[self.stack.len() - 1]
    }
}

pub enum Placement {
    Known(Placed),
    /// The stack is cut off before it reaches a timed function, so it may be inside one or not.
    WithoutCallers(Placed),
    /// In a timed function, but on no path that can be told.
    Lost,
}

/// The exact tree, as it was before any sample was added.
pub struct ExactTree {
    frames: u32,
    paths: u32,
    throttled: BTreeSet<u32>,
    /// The paths of each function that was timed.
    timed: HashMap<u32, Vec<u32>>,
    /// The parallel regions of each module. Those of plain modules are one, without name or module.
    regions: HashMap<String, Vec<u32>>,
}

pub fn is_code(frame: &Frame) -> bool {
    frame.role != "artificial"
}

impl ExactTree {
    pub fn of(whole: &Profile, throttled: BTreeSet<u32>) -> Self {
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

    /// `own` has the thread's exact time by path.
    pub fn place(
        &self,
        whole: &mut Profile,
        part: &Part,
        own: &HashMap<u32, f64>,
        cost: &Cost,
    ) -> Placement {
        let mut stack = part.stack(cost.path);
        let (mut anchor, mut start, mut is_lost) = (None, 0, false);
        for (depth, step) in stack.iter().enumerate() {
            let sampled = part.profile.frame_of(*step);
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
        let is_unknown =
            |step: &u32| part.profile.frame_of(*step).kind == FrameKind::UnknownCallers;
        // In a thread without exact time, no timed function can be among the callers.
        let lacks_callers = !own.is_empty() && stack.iter().any(is_unknown);
        let placed = Placed { anchor, stack, seconds: cost.value };
        match (is_lost, lacks_callers) {
            (true, _) => Placement::Lost,
            (_, true) => Placement::WithoutCallers(placed),
            _ => Placement::Known(placed),
        }
    }

    /// The function that a sample is in, unless that has time of its own.
    pub fn untimed_function<'a>(&self, part: &Part<'a>, path: u32) -> Option<&'a str> {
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
