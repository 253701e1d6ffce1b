//! The summary of one step, while it is made.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_sdk::Scope;
use serde::Serialize;

use super::figure::{Figure, PARTIAL, by_name, share};
use super::outliers::Outlier;
use super::reduce::{self, Reduced};
use crate::{Job, TimeRange};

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
    /// As after a requeue. A note says so.
    #[serde(skip)]
    pub has_several_runs: bool,
    /// By node, for those that were measured from start to end.
    #[serde(skip)]
    pub network_bytes: BTreeMap<String, f64>,
    #[serde(skip)]
    pub filesystem_bytes: BTreeMap<String, f64>,
}

/// One step's tables, and its summary so far.
pub(super) struct PendingStep<'a> {
    /// By series.
    pub(super) tables: BTreeMap<String, Vec<Reduced>>,
    pub(super) time: TimeRange,
    pub(super) summary: &'a mut StepSummary,
}

impl<'a> PendingStep<'a> {
    pub(super) fn new(
        job: &mut Job,
        all: &[usize],
        time: TimeRange,
        summary: &'a mut StepSummary,
    ) -> Self {
        job.expect(all);
        let mut tables: BTreeMap<String, Vec<Reduced>> = BTreeMap::new();
        for &table in all {
            let reduced = Reduced::new(job, table, time);
            tables.entry(job.layout(table).name.clone()).or_default().push(reduced);
        }
        summary.nodes =
            all.iter().map(|table| job.tables[*table].node).collect::<BTreeSet<_>>().len();
        let tasks = all
            .iter()
            .map(|table| &job.tables[*table])
            .filter_map(|entry| Some((entry.node, entry.task.as_ref()?)));
        summary.tasks = tasks.collect::<BTreeSet<_>>().len();
        summary.seconds = reduce::span(tables.values().flatten());
        if summary.seconds.is_none_or(|seconds| seconds == 0.0) {
            summary.notes.push("it has too few rows here to give amounts or means".into());
        }
        let requeue = tables.get("Tasks").and_then(|tasks| requeue_note(job, tasks));
        summary.has_several_runs = requeue.is_some();
        summary.notes.extend(requeue);
        Self { tables, time, summary }
    }

    /// The sum of a column's amounts over the tables that have one, times `factor`.
    pub(super) fn add_amount(
        &mut self,
        tables: &[Reduced],
        column: &str,
        figure: Figure,
        factor: f64,
    ) {
        let columns: Vec<_> = tables.iter().filter_map(|table| table.column(column)).collect();
        if columns.iter().any(|column| column.is_impossible) {
            let why = "a running total falls or an amount is negative";
            return self.summary.notes.push(format!("{} is left out: {why}", figure.label));
        }
        let amounts: Vec<f64> = columns.iter().filter_map(|column| column.amount).collect();
        if !amounts.is_empty() {
            let what = if figure.scope == Scope::Task { "tasks" } else { "nodes" };
            let is_partial =
                columns.iter().any(|column| column.amount.is_some() && column.is_partial);
            let figure = Figure { value: amounts.iter().sum::<f64>() * factor, ..figure };
            let figure = figure.detail(share(amounts.len(), tables.len(), what));
            let covers: BTreeSet<_> = tables.iter().map(|table| &table.covers).collect();
            let figure = covers.into_iter().fold(figure, Figure::detail);
            self.summary.figures.push(figure.detail(if is_partial { PARTIAL } else { "" }));
        }
    }
}

/// A requeued job keeps its id, so the files of its earlier nodes look like part of it.
fn requeue_note(job: &Job, tasks: &[Reduced]) -> Option<String> {
    let mut nodes = BTreeMap::new();
    tasks.iter().find_map(|reduced| {
        let (task, node) = (job.tables[reduced.table].task.as_ref()?, &job.node(reduced.table).name);
        let other = nodes.insert(task, node).filter(|other| *other != node)?;
        Some(format!(
            "task {task} is on both {other} and {node}, as after a requeue, so these figures mix several runs; choose the nodes of one with -N"
        ))
    })
}
