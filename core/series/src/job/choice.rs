//! Which tables and columns the user means.

use std::collections::BTreeSet;

use perfrig_sdk::{RecordedNode, Table};

use super::selection::{Selection, TASKS};
use super::{Entry, Job, NumberList, TimeRange};
use crate::Error;
use crate::error::few;

/// A job may lack these without anyone having mistyped.
const SLURM_SERIES: [&str; 4] = ["Energy", "Filesystem", "Network", TASKS];
/// The names in sh5util's manual that differ by more than case and `_`.
const ITEM_ALIASES: [(&str, &str); 8] = [
    ("Megabytes_Read", "ReadMB"),
    ("Read_Megabytes", "ReadMB"),
    ("Megabytes_Write", "WriteMB"),
    ("Write_Megabytes", "WriteMB"),
    ("Megabytes_In", "InMB"),
    ("Megabytes_Out", "OutMB"),
    ("Power", "NodePower"),
    ("Power", "CurrPower"),
];

/// The tables that a selection comes to.
#[derive(Clone, Debug)]
pub struct Choice {
    nodes: BTreeSet<usize>,
    pub(crate) tables: Vec<usize>,
    pub(crate) time: TimeRange,
    pub(crate) series: Option<String>,
    /// Whether a node may have several, so that lines must say which they are from.
    pub(crate) several: bool,
}

fn alike(a: &str, b: &str) -> bool {
    a.replace('_', "").eq_ignore_ascii_case(&b.replace('_', ""))
}

impl Job<'_> {
    /// A name that the job does not have is an error. A node that lacks the series gets a note.
    pub fn choose(&self, selection: &Selection) -> Result<Choice, Error> {
        let nodes = self.choose_nodes(selection)?;
        let (series, task) = match &selection.series {
            Some(typed) => self.find_series(typed).map(|(series, task)| (Some(series), task))?,
            None => (None, None),
        };
        let in_series = |table: &usize| {
            nodes.contains(&self.tables[*table].node)
                && series.as_ref().is_none_or(|series| *series == self.layout(*table).name)
        };
        let mut tables: Vec<usize> = (0..self.tables.len()).filter(in_series).collect();
        if let Some(series) = &series {
            self.note_lack(series, nodes.clone(), &tables);
        }

        let task_of = |table: &usize| self.tables[*table].task.as_deref();
        let present: BTreeSet<_> =
            tables.iter().filter_map(task_of).map(|id| (id.len(), id)).collect();
        for list in task.iter().chain(&selection.tasks) {
            tables.retain(|table| {
                task_of(table).is_none_or(|id| id.parse().is_ok_and(|id| list.contains(id)))
            });
            if !present.is_empty() && tables.iter().all(|table| task_of(table).is_none()) {
                let present = few(present.iter().map(|(_, id)| *id));
                return Err(Error::Usage(format!(
                    "there is no such task here; choose from {present}"
                )));
            }
        }
        let by_task = series.as_deref() == Some(TASKS) || !present.is_empty();
        let several = series.is_none() || (by_task && task.is_none());
        Ok(Choice { nodes, tables, time: selection.time, series, several })
    }

    fn choose_nodes(&self, selection: &Selection) -> Result<BTreeSet<usize>, Error> {
        let steps: BTreeSet<&str> = self.nodes.iter().map(|node| node.step.as_str()).collect();
        if let Some(step) =
            selection.steps.iter().find(|step| !steps.contains(step.to_string().as_str()))
        {
            return Err(Error::Usage(format!(
                "the job has no step {step}; choose from {}",
                few(steps)
            )));
        }
        let in_steps = self.nodes.iter().filter(|node| selection.takes_step(&node.step));
        let names: BTreeSet<&str> = in_steps.map(|node| node.name.as_str()).collect();
        if let Some(name) =
            selection.nodes.as_ref().and_then(|list| list.first_unmatched(names.iter().copied()))
        {
            return Err(Error::Usage(format!(
                "no node here is called {name}; choose from {}",
                few(names)
            )));
        }
        let is_taken =
            |at: &usize| selection.takes_named(&self.nodes[*at].step, &self.nodes[*at].name);
        Ok((0..self.nodes.len()).filter(is_taken).collect())
    }

    /// The series' own name, and the one task that was named with it.
    fn find_series(&self, typed: &str) -> Result<(String, Option<NumberList>), Error> {
        let known: BTreeSet<&str> =
            self.layouts.iter().map(|layout| &*layout.name).chain(SLURM_SERIES).collect();
        let find = |name: &str| {
            let similar =
                || known.iter().find(|own| alike(own, name) || alike(own, &format!("{name}s")));
            known.get(name).or_else(similar).map(|own| own.to_string())
        };
        let with_task = || {
            let (name, task) = typed.rsplit_once(['_', '/'])?;
            let task = task.parse::<u64>().ok()?.to_string().parse().ok();
            let name = find(name)?;
            let has_tasks = |at| self.layout(at).name == name && self.tables[at].task.is_some();
            (name == TASKS || (0..self.tables.len()).any(has_tasks)).then_some((name, task))
        };
        find(typed).map(|name| (name, None)).or_else(with_task).ok_or_else(|| {
            Error::Usage(format!(
                "there is no series '{typed}'; choose from {}, or Task_N",
                few(&known)
            ))
        })
    }

    fn note_lack(&self, what: &str, mut nodes: BTreeSet<usize>, tables: &[usize]) {
        tables.iter().for_each(|table| _ = nodes.remove(&self.tables[*table].node));
        if !nodes.is_empty() {
            let nodes = nodes.iter().map(|at| &self.nodes[*at]);
            let places = few(nodes.map(|node| format!("{} in step {}", node.name, node.step)));
            self.observer.note(&format!("{what} was not recorded on {places}"));
        }
    }

    /// Keeps the tables that have this column, and gives its own name.
    pub(crate) fn choose_item(&self, choice: &mut Choice, typed: &str) -> Result<String, Error> {
        let columns = self.columns(choice);
        let aliases =
            ITEM_ALIASES.iter().filter(|(alias, _)| alike(alias, typed)).map(|(_, name)| *name);
        let found = [typed].into_iter().chain(aliases).find_map(|name| {
            let exact = columns.iter().find(|column| *column == name);
            exact.or_else(|| columns.iter().find(|column| alike(column, name)))
        });
        let item = match found {
            Some(item) => item.clone(),
            None if choice.tables.is_empty() => return Ok(typed.into()),
            None => {
                let (series, columns) =
                    (choice.series.as_deref().unwrap_or("the job"), few(columns));
                return Err(Error::Usage(format!(
                    "{series} has no item '{typed}'; choose from {columns}"
                )));
            }
        };
        let has_it = |table: &usize| self.column(*table, &item).is_some();
        let with_item = choice.tables.iter().copied().filter(has_it);
        let series: BTreeSet<&String> = with_item.map(|table| &self.layout(table).name).collect();
        if series.len() > 1 {
            let series = few(series);
            return Err(Error::Usage(format!(
                "{item} is in the series {series}; choose one with -s"
            )));
        }
        choice.tables.retain(|table| series.contains(&self.layout(*table).name));
        let nodes = choice.tables.iter().map(|table| self.tables[*table].node).collect();
        choice.tables.retain(has_it);
        self.note_lack(&item, nodes, &choice.tables);
        Ok(item)
    }

    /// Every column that a chosen table has, but for the times, in order of first appearance.
    pub fn columns(&self, choice: &Choice) -> Vec<String> {
        let (mut layouts, mut names) = (BTreeSet::new(), BTreeSet::new());
        let tables =
            choice.tables.iter().filter(|table| layouts.insert(self.tables[**table].layout));
        let columns = tables.flat_map(|table| &self.layout(*table).columns);
        columns.map(|column| &column.name).filter(|name| names.insert(*name)).cloned().collect()
    }

    /// Also those that have no table.
    pub fn chosen_nodes<'a>(
        &'a self,
        choice: &'a Choice,
    ) -> impl Iterator<Item = &'a RecordedNode> {
        choice.nodes.iter().map(|node| &self.nodes[*node])
    }

    /// The chosen tables, each with its node, its layout, its task and its number of rows.
    pub fn describe<'a>(
        &'a self,
        choice: &'a Choice,
    ) -> impl Iterator<Item = (&'a RecordedNode, &'a Table, Option<&'a str>, u64)> {
        let entries = choice.tables.iter().map(|table| &self.tables[*table]);
        entries.map(|Entry { node, layout, task, rows, .. }| {
            (&self.nodes[*node], &self.layouts[*layout], task.as_deref(), *rows)
        })
    }
}
