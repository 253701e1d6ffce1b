//! A job's time series, read once into charts whose size does not depend on the job's.

mod bins;
mod chart;
mod rates;
mod shades;
mod trace;

use std::cell::RefCell;
use std::collections::BTreeMap;

use perfrig_machine::MIB;
use perfrig_sdk::{RecordedNode, Scope, Table};
use perfrig_series::{Choice, Job, Observer};
use serde::Serialize;

use self::bins::Bins;
pub use self::bins::brief;
use self::chart::{Chart, Curve};
use self::rates::Rates;
use self::trace::Places;
pub use self::trace::Trace;

const MOST_CHARTS: usize = 320;
/// For all charts together, which then take up to 2 MB.
const MOST_BINS: usize = 64_000;
const MOST_BINS_IN_CHART: usize = 2048;
const MOST_LANES: usize = 512;
const BINS_IN_LANE: usize = 240;

/// Keeps what the reader has to say.
#[derive(Default)]
pub struct Losses(pub RefCell<Vec<String>>);

impl Observer for Losses {
    fn note(&self, _: &str) {}

    fn skipped(&self, text: &str) {
        self.0.borrow_mut().push(text.into());
    }

    fn progress(&self, _: u64, _: u64) {}
}

/// By series and column, where the file itself cannot say.
pub type Scopes<'a> = BTreeMap<(&'a str, &'a str), Scope>;

#[derive(Debug, Default, Serialize)]
pub struct Timeline {
    seconds: f64,
    bins: usize,
    pub charts: Vec<Chart>,
    /// How many more columns there are than charts.
    pub left_out: usize,
    /// The rows of the heat maps.
    pub lanes: Vec<String>,
    #[serde(skip)]
    pub traces: Vec<Trace>,
}

/// A table, and where its rows go.
struct Source<'a> {
    position: usize,
    node: &'a RecordedNode,
    layout: &'a Table,
    task: Option<&'a str>,
    /// The Unix time from which its seconds count, or 0 if those are exact.
    start: f64,
}

impl Timeline {
    /// `task` is the word for one.
    pub fn read(job: &mut Job, choice: &Choice, scopes: &Scopes, task: &str) -> Self {
        let (mut layouts, mut listed, mut most_rows) = (Vec::<Table>::new(), Vec::new(), 0);
        for (node, table, task, rows) in job.describe(choice) {
            let layout = layouts.iter().position(|known| known == table).unwrap_or_else(|| {
                layouts.push(table.clone());
                layouts.len() - 1
            });
            listed.push((node.clone(), layout, task.map(String::from)));
            most_rows = most_rows.max(rows as usize);
        }
        // Beside the steps that do the work, the script's own task would only blur the picture.
        let is_numbered = |node: &RecordedNode| node.step.parse::<u32>().is_ok();
        let has_steps = listed.iter().any(|entry| entry.2.is_some() && is_numbered(&entry.0));
        let (mut sources, mut end) = (Vec::new(), f64::NEG_INFINITY);
        for (position, (node, layout, task)) in listed.iter().enumerate() {
            let is_wanted = task.is_none() || !has_steps || is_numbered(node);
            let Some((start, last)) = job.extent(choice, position).filter(|_| is_wanted) else {
                continue;
            };
            let start = if node.exact_times { 0.0 } else { start };
            end = end.max(start + last);
            let (layout, task) = (&layouts[*layout], task.as_deref());
            sources.push(Source { position, node, layout, task, start });
        }
        let zero = sources.iter().map(|source| source.start).fold(f64::INFINITY, f64::min);
        let mut timeline = Self { seconds: end - zero, ..Self::default() };
        if timeline.seconds > 0.0 {
            let lanes = timeline.name_lanes(&sources, task);
            let (mut curves, targets) = timeline.curves(&sources, scopes, most_rows);
            for (source, targets) in sources.iter().zip(&targets) {
                let lane = source.lane_key().and_then(|key| lanes.get(&key).copied());
                let trace = source.pour(job, choice, (zero, lane), targets, &mut curves);
                timeline.traces.extend(trace);
            }
            if sources.iter().all(|source| !source.node.exact_times) {
                mend_slurms_columns(&mut curves);
            }
            curves.sort_by_key(|curve| curve.rank().unwrap_or(usize::MAX));
            timeline.charts = curves.iter().filter_map(|curve| curve.chart(task)).collect();
        }
        timeline
    }

    /// Gives each task's lane.
    fn name_lanes(&mut self, sources: &[Source], word: &str) -> BTreeMap<(u32, u32), usize> {
        let mut lanes: BTreeMap<_, _> =
            sources.iter().filter_map(Source::lane_key).map(|key| (key, 0)).collect();
        let keys: Vec<(u32, u32)> = lanes.keys().copied().collect();
        let has_steps = keys.first().map(|key| key.0) != keys.last().map(|key| key.0);
        let name = |(step, task): (u32, u32)| match has_steps {
            true => format!("{step}.{task}"),
            false => task.to_string(),
        };
        for group in keys.chunks(keys.len().div_ceil(MOST_LANES).max(1)).filter(|_| keys.len() > 1)
        {
            lanes.extend(group.iter().map(|key| (*key, self.lanes.len())));
            self.lanes.push(match group {
                [first, .., last] => format!("{word}s {}-{}", name(*first), name(*last)),
                _ => format!("{word} {}", name(group[0])),
            });
        }
        lanes
    }

    /// Also gives, for each source, the curve of each of its columns.
    fn curves(
        &mut self,
        sources: &[Source],
        scopes: &Scopes,
        most_rows: usize,
    ) -> (Vec<Curve>, Vec<Vec<usize>>) {
        let (mut curves, mut known, mut targets) = (Vec::new(), BTreeMap::new(), Vec::new());
        for Source { layout, .. } in sources {
            let mut own = Vec::new();
            for column in &layout.columns {
                let scope = scopes.get(&(layout.name.as_str(), column.name.as_str()));
                let scope = scope.copied().or(column.scope).unwrap_or(layout.scope);
                // GPU0 and GPU1 share their charts.
                let is_number = |letter: char| scope == Scope::Device && letter.is_ascii_digit();
                let series = layout.name.trim_end_matches(is_number);
                let at = *known.entry((series, &column.name)).or_insert_with(|| {
                    let (series, column, bins) = (series.into(), column.clone(), Bins::new(0, 1.0));
                    curves.push(Curve { series, column, scope, tables: 0, bins, lanes: vec![] });
                    curves.len() - 1
                });
                curves[at].tables += 1;
                own.push(at);
            }
            targets.push(own);
        }
        self.left_out = curves.len().saturating_sub(MOST_CHARTS);
        curves.truncate(MOST_CHARTS);
        let wanted = most_rows.saturating_mul(8).clamp(400, MOST_BINS_IN_CHART);
        self.bins = wanted.min(MOST_BINS / curves.len().max(1));
        for curve in &mut curves {
            curve.bins = Bins::new(self.bins, self.seconds);
            if curve.scope == Scope::Task && curve.rank().is_some() {
                curve.lanes.resize_with(self.lanes.len(), || Bins::new(BINS_IN_LANE, self.seconds));
            }
        }
        (curves, targets)
    }
}

impl Source<'_> {
    fn lane_key(&self) -> Option<(u32, u32)> {
        Some((self.node.step.parse().unwrap_or(0), self.task?.parse().ok()?))
    }

    /// Adds its rows to the curves. A whole table of a task gives a trace.
    fn pour(
        &self,
        job: &mut Job,
        choice: &Choice,
        (zero, lane): (f64, Option<usize>),
        targets: &[usize],
        curves: &mut [Curve],
    ) -> Option<Trace> {
        let Self { node, layout, .. } = self;
        let (mut rates, places) = (Rates::new(&layout.columns), Places::new(&layout.columns));
        let mut trace = self.task.filter(|_| layout.name == "Tasks").map(|task| Trace {
            step: node.step.clone(),
            node: node.name.clone(),
            task: task.into(),
            cpus: node.cpus_per_task,
            ..Trace::default()
        });
        let cpu_time = layout.columns.iter().position(|column| column.name == "CPUTime");
        let (mut rows, mut misses_cpu_time) = (0, false);
        let is_whole = job.values(choice, self.position, |seconds, cells| {
            let levels = rates.next(seconds + self.start - zero, cells);
            trace.iter_mut().for_each(|trace| trace.add(&places, cells, levels));
            misses_cpu_time |= rows > 0 && cpu_time.is_some_and(|at| cells[at].is_none());
            rows += 1;
            for (level, target) in levels.iter().zip(targets) {
                let Some(((span, value), curve)) = level.zip(curves.get_mut(*target)) else {
                    continue;
                };
                curve.bins.add(span, value);
                if let Some(lane) = lane.and_then(|lane| curve.lanes.get_mut(lane)) {
                    lane.add(span, value);
                }
            }
        });
        // Slurm's later rows do not make up for a missing one, so the task would look idle.
        if let Some(trace) = trace.as_mut().filter(|_| misses_cpu_time && !node.exact_times) {
            (trace.cpu_seconds, trace.io) = (None, None);
        }
        trace.filter(|_| is_whole)
    }
}

/// Slurm writes the GPU columns as zeros where there is no GPU. Its sysfs plugin puts bytes into
/// `Packets*`, which shows in packets of less than a byte.
fn mend_slurms_columns(curves: &mut Vec<Curve>) {
    curves.retain(|curve| {
        !(curve.column.name.starts_with("GPU") && curve.bins.is_zero() == Some(true))
    });
    let is =
        |curve: &Curve, part: &str| curve.series == "Network" && curve.column.name.contains(part);
    let sum = |part| {
        curves
            .iter()
            .filter(|curve| is(curve, part))
            .map(|curve| curve.bins.integral())
            .sum::<f64>()
    };
    if sum("MB") * MIB < sum("Packets") {
        curves.retain(|curve| !is(curve, "MB"));
        for Curve { column, .. } in curves.iter_mut().filter(|curve| is(curve, "Packets")) {
            (column.name, column.unit) = (column.name.replace("Packets", "") + "MB", "B".into());
        }
    }
}
