//! The steps, nodes, series and items that a job has.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_sdk::{Column, Kind, Scope};
use perfrig_settings::format::{printable, table};
use serde::Serialize;

use crate::{Choice, Job};

const MOST_NODES_SHOWN: usize = 6;

#[derive(Default, Serialize)]
pub struct Listing<'a> {
    steps: BTreeMap<&'a str, Step<'a>>,
    series: BTreeMap<&'a str, Series<'a>>,
}

#[derive(Default, Serialize)]
struct Step<'a> {
    nodes: BTreeSet<&'a str>,
    series: BTreeSet<&'a str>,
    tasks: usize,
    rows: u64,
}

#[derive(Default, Serialize)]
struct Series<'a> {
    scope: Scope,
    columns: Vec<&'a Column>,
}

impl<'a> Listing<'a> {
    pub fn new(job: &'a Job, choice: &'a Choice) -> Self {
        let (mut listing, mut tasks) = (Self::default(), BTreeSet::new());
        for node in job.chosen_nodes(choice) {
            listing.steps.entry(&node.step).or_default().nodes.insert(&node.name);
        }
        for (node, layout, task, rows) in job.describe(choice) {
            let step = listing.steps.entry(&node.step).or_default();
            step.series.insert(&layout.name);
            step.tasks +=
                usize::from(task.is_some() && tasks.insert((&node.step, &node.name, task)));
            step.rows = step.rows.saturating_add(rows);
            let series = listing.series.entry(&layout.name).or_default();
            series.scope = layout.scope;
            for column in &layout.columns {
                if series.columns.iter().all(|known| known.name != column.name) {
                    series.columns.push(column);
                }
            }
        }
        listing
    }

    pub fn text(&self) -> String {
        let mut rows =
            vec![["STEP", "TASKS", "ROWS", "SERIES", "NODES"].map(String::from).to_vec()];
        let mut steps: Vec<_> = self.steps.iter().collect();
        steps.sort_by_key(|step| step.0.parse::<u64>().unwrap_or(u64::MAX));
        for (name, Step { nodes, series, tasks, rows: count }) in steps {
            let mut shown =
                nodes.iter().take(MOST_NODES_SHOWN).copied().collect::<Vec<_>>().join(",");
            if nodes.len() > MOST_NODES_SHOWN {
                shown += &format!(" and {} more", nodes.len() - MOST_NODES_SHOWN);
            }
            let series = Vec::from_iter(series.iter().copied()).join(",");
            rows.push(vec![name.to_string(), tasks.to_string(), count.to_string(), series, shown]);
        }
        let mut text = table("", &rows);
        for (name, Series { scope, columns }) in &self.series {
            let describe = |column: &&Column| {
                let kind = match column.kind {
                    Kind::Difference => "since the previous row",
                    Kind::Total => "running total",
                    _ => "level",
                };
                vec![column.name.clone(), column.unit.clone(), kind.into()]
            };
            let whose = if *scope == Scope::Task { "each task" } else { "the whole node" };
            let rows: Vec<_> = columns.iter().map(describe).collect();
            text += &format!("\n{}, of {whose}\n{}", printable(name), table("  ", &rows));
        }
        text
    }
}
