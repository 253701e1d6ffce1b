//! A job's time series, read once into charts whose size does not depend on the job's.

mod bins;
mod chart;
mod flaws;
mod lanes;
mod rates;
mod shades;
mod trace;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use perfrig_sdk::{RecordedNode, Scope, Table};
use perfrig_series::{Choice, Job, Observer};
use serde::Serialize;

use self::bins::Bins;
pub use self::bins::brief;
use self::chart::{Chart, Curve};
use self::lanes::{Lanes, TaskKey};
use self::rates::{Level, Rates};
use self::trace::Places;
pub use self::trace::Trace;
use crate::caveat::Caveat;
use crate::figure::Figure;

const MOST_CHARTS: usize = 320;
/// For all charts together, which then take up to 2 MB.
const MOST_BINS: usize = 64_000;
const MOST_BINS_IN_CHART: usize = 2048;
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

/// The mean of something that is measured for whole nodes.
pub struct NodeMeans {
    pub title: &'static str,
    pub unit: &'static str,
    pub by_node: BTreeMap<String, f64>,
}

#[derive(Default, Serialize)]
pub struct Timeline {
    seconds: f64,
    bins: usize,
    pub charts: Vec<Chart>,
    lanes: Lanes,
    /// Sentences on the columns that have no chart.
    #[serde(skip)]
    pub remarks: Vec<String>,
    /// Those of whole nodes that have a title.
    #[serde(skip)]
    node_curves: Vec<Curve>,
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
            let tasks = sources.iter().filter_map(|it| Some((it.lane_key()?, &*it.node.name)));
            let task_lanes = timeline.lanes.of_tasks(&tasks.collect(), task);
            let nodes = sources.iter().filter(|it| it.task.is_none()).map(|it| &*it.node.name);
            let node_lanes = timeline.lanes.of_nodes(&Vec::from_iter(BTreeSet::from_iter(nodes)));
            let (mut curves, targets) = timeline.curves(&sources, scopes, most_rows);
            for (source, targets) in sources.iter().zip(&targets) {
                let lane = match source.task {
                    Some(_) => source.lane_key().and_then(|key| task_lanes.get(&key).copied()),
                    None => node_lanes.get(&*source.node.name).copied(),
                };
                let trace = source.pour(job, choice, (zero, lane), targets, &mut curves);
                timeline.traces.extend(trace);
            }
            if sources.iter().all(|source| !source.node.exact_times) {
                flaws::mend_slurms_columns(&mut curves);
            }
            timeline.remarks.extend(flaws::remove_invalid(&mut curves));
            curves.sort_by_key(|curve| {
                (curve.scope != Scope::Task, curve.rank().unwrap_or(usize::MAX))
            });
            timeline.charts = curves.iter().filter_map(|curve| curve.chart(task)).collect();
            curves.retain(|curve| curve.rank().is_some() && !curve.by_node.is_empty());
            timeline.node_curves = curves;
        }
        timeline
    }

    /// Tells the chart of memory of a peak that its samples have missed.
    pub fn mark_peak_memory(&mut self, peak: &Figure) {
        for chart in self.charts.iter_mut().filter(|chart| chart.title == "Memory") {
            let is_missed = peak.value > 1.05 * chart.highest;
            chart.peak = is_missed.then(|| (peak.value, Caveat::in_words(&peak.caveats)));
        }
    }

    /// In one step, or in the only one.
    pub fn node_means(&self, step: Option<&str>) -> Vec<NodeMeans> {
        let means = |(series, title, unit): (&str, _, _)| {
            let mut by_node = BTreeMap::new();
            // In and out are added up, and so are reads and writes. A power comes once.
            let curves = self.node_curves.iter().filter(|curve| curve.series == series);
            for curve in curves.take(if unit == "W" { 1 } else { 2 }) {
                for ((own, node), (integral, seconds)) in &curve.by_node {
                    if *seconds > 0.0 && step.is_none_or(|step| step == own) {
                        *by_node.entry(node.clone()).or_default() +=
                            curve.unit().1 * integral / seconds;
                    }
                }
            }
            NodeMeans { title, unit, by_node }
        };
        let all = [
            ("Network", "Network traffic", "B/s"),
            ("Filesystem", "File system traffic", "B/s"),
            ("Energy", "Power", "W"),
        ];
        all.map(means).into()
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
                    let (tables, lanes, by_node, has_fallen, has_gap) = Default::default();
                    curves.push(Curve {
                        series,
                        column,
                        scope,
                        tables,
                        bins,
                        lanes,
                        by_node,
                        has_fallen,
                        has_gap,
                    });
                    curves.len() - 1
                });
                curves[at].tables += 1;
                own.push(at);
            }
            targets.push(own);
        }
        if let Some(more) = curves.len().checked_sub(MOST_CHARTS).filter(|more| *more > 0) {
            self.remarks.push(format!(
                "{more} more columns are left out; 'perfrig series plot' draws them."
            ));
        }
        curves.truncate(MOST_CHARTS);
        let wanted = most_rows.saturating_mul(8).clamp(400, MOST_BINS_IN_CHART);
        self.bins = wanted.min(MOST_BINS / curves.len().max(1));
        for curve in &mut curves {
            curve.bins = Bins::new(self.bins, self.seconds);
            if curve.rank().is_some() && (curve.series == "Tasks") == (curve.scope == Scope::Task) {
                let lanes =
                    if curve.series == "Tasks" { &self.lanes.tasks } else { &self.lanes.nodes };
                curve.lanes.resize_with(lanes.len(), || Bins::new(BINS_IN_LANE, self.seconds));
            }
        }
        (curves, targets)
    }
}

impl Source<'_> {
    fn lane_key(&self) -> Option<TaskKey> {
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
        let (mut rows, mut has_gap) = (0, vec![false; targets.len()]);
        let mut sums = vec![(0.0, 0.0); targets.len()];
        let mut add = |levels: &[Option<Level>]| {
            for ((level, target), sum) in levels.iter().zip(targets).zip(&mut sums) {
                let Some(((span, value), curve)) = level.zip(curves.get_mut(*target)) else {
                    continue;
                };
                *sum = (sum.0 + value * (span.1 - span.0), sum.1 + span.1 - span.0);
                curve.bins.add(span, value);
                if let Some(lane) = lane.and_then(|lane| curve.lanes.get_mut(lane)) {
                    lane.add(span, value);
                }
            }
        };
        let is_whole = job.values(choice, self.position, |seconds, cells| {
            let levels = rates.next(seconds + self.start - zero, cells);
            trace.iter_mut().for_each(|trace| trace.add(&places, cells, levels));
            has_gap
                .iter_mut()
                .zip(cells)
                .for_each(|(gap, cell)| *gap |= rows > 0 && cell.is_none());
            rows += 1;
            add(levels);
        });
        let last = rates.finish();
        trace.iter_mut().for_each(|trace| trace.add(&places, &vec![None; last.len()], last));
        add(last);
        for (at, target) in targets.iter().enumerate() {
            let Some(curve) = curves.get_mut(*target) else { continue };
            curve.has_fallen |= rates.has_fallen(at);
            curve.has_gap |= has_gap[at];
            if self.task.is_none() && layout.name != "Tasks" && curve.scope != Scope::Device {
                curve.by_node.insert((node.step.clone(), node.name.clone()), sums[at]);
            }
        }
        let misses_cpu_time = cpu_time.is_some_and(|at| has_gap[at]);
        // Slurm's later rows do not make up for a missing one, so the task would look idle.
        if let Some(trace) = trace.as_mut().filter(|_| misses_cpu_time && !node.exact_times) {
            (trace.cpu_seconds, trace.io) = (None, None);
        }
        trace.filter(|_| is_whole)
    }
}
