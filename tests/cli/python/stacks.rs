//! The stacks of a profile, as perfrig and as py-spy give them.

use std::collections::BTreeMap;
use std::path::Path;

use perfrig_sdk::profile::FrameKind;

pub struct Stack {
    /// The outermost comes first. Each is like `step (job.py:8)`, with whether it is Python's.
    pub frames: Vec<(String, bool)>,
    pub seconds: f64,
}

pub struct Stacks(pub Vec<Stack>);

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

impl Stack {
    /// As in `main (job.py:20);step (job.py:8)`.
    pub fn text(&self) -> String {
        Vec::from_iter(self.frames.iter().map(|(text, _)| text.as_str())).join(";")
    }

    pub fn python(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.frames.iter().filter(|(_, is_python)| *is_python).map(|(text, _)| text.as_str())
    }
}

impl Stacks {
    pub fn read(experiment: &Path, metric: &str) -> Self {
        let file = perfrig_profile::Profile::open(experiment.join("profile.cubex")).unwrap();
        let stacks = perfrig_profile::Stacks::of_metric(&file, Some(metric)).unwrap();
        let model = stacks.model();
        let frame = |path: u32| {
            let frame = model.frame_of(path);
            let line =
                model.paths[path].line.map(|line| format!(" ({}:{line})", file_name(&frame.file)));
            (
                format!("{}{}", frame.name, line.unwrap_or_default()),
                frame.kind == FrameKind::Interpreted,
            )
        };
        let stack = |(path, seconds)| {
            let mut frames = Vec::from_iter(model.stack(path).map(frame));
            frames.reverse();
            Stack { frames, seconds }
        };
        let costs = model.costs(model.metric_named(metric).unwrap());
        Self(costs.map(|cost| stack((cost.path, cost.value))).collect())
    }

    /// From `py-spy record --format raw`. Its seconds are samples.
    pub fn of_py_spy(file: &Path) -> Self {
        let stack = |line: &str| {
            let (frames, count) = line.rsplit_once(' ').unwrap();
            let frame = |frame: &str| match frame.rsplit_once(" (") {
                Some((name, place)) => (format!("{name} ({}", file_name(place)), true),
                None => (frame.into(), false),
            };
            Stack {
                frames: frames.split(';').map(frame).collect(),
                seconds: count.parse().unwrap(),
            }
        };
        Self(std::fs::read_to_string(file).unwrap().lines().map(stack).collect())
    }

    /// Of the stacks that have all these parts, in this order.
    pub fn seconds(&self, parts: &[&str]) -> f64 {
        let has_all = |stack: &&Stack| {
            let text = stack.text();
            parts.iter().try_fold(&*text, |rest, part| Some(rest.split_once(part)?.1)).is_some()
        };
        self.0.iter().filter(has_all).map(|stack| stack.seconds).sum()
    }

    /// In points, by the innermost Python frame's file and line.
    fn shares_by_line(&self) -> BTreeMap<&str, f64> {
        let (mut shares, total) = (BTreeMap::new(), self.seconds(&[]));
        for stack in &self.0 {
            let place = stack.python().rev().find_map(|frame| frame.rsplit_once(" ("));
            let line = place.map_or("", |(_, line)| line.trim_end_matches(')'));
            *shares.entry(line).or_default() += 100.0 * stack.seconds / total;
        }
        shares
    }

    /// The line whose shares differ most, with both.
    pub fn largest_difference(&self, other: &Self) -> (String, [f64; 2]) {
        let both = [self.shares_by_line(), other.shares_by_line()];
        let shares = |line| both.each_ref().map(|all| all.get(line).copied().unwrap_or(0.0));
        let lines =
            both.iter().flat_map(|all| all.keys()).map(|line| (line.to_string(), shares(line)));
        let distance = |(_, [a, b]): &(String, [f64; 2])| (a - b).abs();
        lines.max_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap()
    }
}

impl std::fmt::Display for Stacks {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.iter().try_for_each(|stack| writeln!(out, "{} {:.3}", stack.text(), stack.seconds))
    }
}
