//! What a job used. A figure that the rows do not support is left out, with a note.

mod energy;
mod outliers;
mod reduce;
mod tasks;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};

use perfrig_sdk::Scope;
use serde::{Serialize, Serializer};

use crate::{Choice, Job, TimeRange};
use energy::JobEnergy;
pub use outliers::{Outlier, find as find_outliers};
use reduce::Reduced;

#[derive(Debug, Serialize)]
pub struct Figure {
    /// Its key in JSON.
    #[serde(skip)]
    pub name: String,
    pub label: String,
    pub value: f64,
    pub unit: String,
    /// `node` is all that ran on the nodes, not only the job.
    pub scope: Scope,
    /// Where it comes from, or what it leaves out.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

impl Figure {
    fn new(label: &str, value: f64, unit: &str, scope: Scope) -> Self {
        let name = label.to_lowercase().replace(',', "").replace(' ', "_");
        Self { name, label: label.into(), value, unit: unit.into(), scope, detail: String::new() }
    }

    fn detail(mut self, detail: impl AsRef<str>) -> Self {
        let separator =
            if self.detail.is_empty() || detail.as_ref().is_empty() { "" } else { "; " };
        self.detail += &format!("{separator}{}", detail.as_ref());
        self
    }
}

fn by_name<S: Serializer>(figures: &[Figure], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(figures.iter().map(|figure| (&figure.name, figure)))
}

#[derive(Debug, Default, Serialize)]
pub struct StepSummary {
    pub step: String,
    pub nodes: usize,
    pub tasks: usize,
    /// From its first row to its last.
    pub seconds: Option<f64>,
    #[serde(serialize_with = "by_name")]
    pub figures: Vec<Figure>,
    pub outliers: Vec<Outlier>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Summary {
    /// What can be said of the steps together, though they may have run at the same time.
    #[serde(serialize_with = "by_name")]
    pub job: Vec<Figure>,
    pub steps: Vec<StepSummary>,
}

/// One step's tables, and its summary so far.
struct Work<'a> {
    /// By series.
    tables: BTreeMap<String, Vec<Reduced>>,
    time: TimeRange,
    has_several_runs: bool,
    summary: &'a mut StepSummary,
}

impl Summary {
    pub fn new(job: &mut Job, choice: &Choice) -> Self {
        let (mut steps, mut energy) = (Vec::new(), JobEnergy::default());
        let (mut cpu_times, mut is_partial, mut has_several_runs) = (Vec::new(), false, false);
        for tables in job.by_step(&choice.tables) {
            let mut summary =
                StepSummary { step: job.node(tables[0]).step.clone(), ..Default::default() };
            let mut work = Work::new(job, tables, choice.time, &mut summary);
            has_several_runs |= work.has_several_runs;
            tasks::add(job, &mut work);
            energy::add(job, &mut work, &mut energy);
            traffic::add(job, &mut work);
            summary.figures.retain(|figure| figure.value.is_finite());
            if summary.tasks > 0 {
                let cpu_time = summary.figures.iter().find(|it| it.name == "cpu_time");
                // Its detail only ever says what is missing.
                is_partial |= cpu_time.is_some_and(|it| !it.detail.is_empty());
                cpu_times.push(cpu_time.map(|it| it.value));
            }
            steps.push(summary);
        }
        steps.sort_by_key(|it| it.step.parse::<u64>().unwrap_or(u64::MAX));
        let known: Vec<f64> = cpu_times.iter().flatten().copied().collect();
        let cpu_time = (!known.is_empty()).then(|| {
            Figure::new("CPU time", known.iter().sum(), "s", Scope::Task)
                .detail(share(known.len(), cpu_times.len(), "steps"))
                .detail(if is_partial { PARTIAL } else { "" })
        });
        let runs = if has_several_runs { "of several runs" } else { "" };
        let figures = cpu_time.into_iter().chain(energy.figure());
        Self { job: figures.map(|it| it.detail(runs)).collect(), steps }
    }
}

/// Empty if nothing is missing.
fn share(known: usize, all: usize, what: &str) -> String {
    if known < all { format!("only {known} of {all} {what}") } else { String::new() }
}

/// A requeued job keeps its id, so the files of its earlier nodes look like part of it.
fn requeue_note(job: &Job, tasks: &[Reduced]) -> Option<String> {
    let mut nodes = BTreeMap::new();
    tasks.iter().find_map(|it| {
        let (task, node) = (job.tables[it.table].task.as_ref()?, &job.node(it.table).name);
        let other = nodes.insert(task, node).filter(|other| *other != node)?;
        Some(format!(
            "task {task} is on both {other} and {node}, as after a requeue, so these figures mix several runs; choose the nodes of one with -N"
        ))
    })
}

impl<'a> Work<'a> {
    fn new(job: &mut Job, all: &[usize], time: TimeRange, summary: &'a mut StepSummary) -> Self {
        job.expect(all);
        let mut tables: BTreeMap<String, Vec<Reduced>> = BTreeMap::new();
        for &table in all {
            let reduced = Reduced::new(job, table, time);
            tables.entry(job.layout(table).name.clone()).or_default().push(reduced);
        }
        summary.nodes = all.iter().map(|it| job.tables[*it].node).collect::<BTreeSet<_>>().len();
        let tasks = all
            .iter()
            .map(|it| &job.tables[*it])
            .filter_map(|it| Some((it.node, it.task.as_ref()?)));
        summary.tasks = tasks.collect::<BTreeSet<_>>().len();
        summary.seconds = reduce::span(tables.values().flatten());
        if summary.seconds.is_none_or(|seconds| seconds == 0.0) {
            summary.notes.push("it has too few rows here to give amounts or means".into());
        }
        let requeue = tables.get("Tasks").and_then(|tasks| requeue_note(job, tasks));
        let has_several_runs = requeue.is_some();
        summary.notes.extend(requeue);
        Self { tables, time, has_several_runs, summary }
    }

    /// The sum of a column's amounts over the tables that have one, times `factor`.
    fn add_amount(&mut self, tables: &[Reduced], column: &str, figure: Figure, factor: f64) {
        let columns: Vec<_> = tables.iter().filter_map(|table| table.column(column)).collect();
        if columns.iter().any(|it| it.is_impossible) {
            let why = "a running total falls or an amount is negative";
            return self.summary.notes.push(format!("{} is left out: {why}", figure.label));
        }
        let amounts: Vec<f64> = columns.iter().filter_map(|it| it.amount).collect();
        if !amounts.is_empty() {
            let what = if figure.scope == Scope::Task { "tasks" } else { "nodes" };
            let is_partial = columns.iter().any(|it| it.amount.is_some() && it.is_partial);
            let figure = Figure { value: amounts.iter().sum::<f64>() * factor, ..figure };
            let figure = figure.detail(share(amounts.len(), tables.len(), what));
            let covers: BTreeSet<_> = tables.iter().map(|table| &table.covers).collect();
            let figure = covers.into_iter().fold(figure, Figure::detail);
            self.summary.figures.push(figure.detail(if is_partial { PARTIAL } else { "" }));
        }
    }
}

const PARTIAL: &str = "not measured all the time";
const MIB: f64 = 1024.0 * 1024.0;
