//! A job's tables, whatever files they are in and whichever plugin reads those.

mod choice;
mod lists;
mod rows;
mod selection;
mod time;
mod unknown;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use perfrig_sdk::wire::Connection;
use perfrig_sdk::wire::abi::Connect;
use perfrig_sdk::wire::recorded::lists;
use perfrig_sdk::{Column, Contents, Options, RecordedNode, Table};

use crate::{Error, FileName, Observer, running};
pub use choice::Choice;
pub use lists::{HostList, NumberList};
pub(crate) use rows::{Cursor, Row};
pub use selection::Selection;
pub use time::TimeRange;
use unknown::Rules;

/// A source plugin that reads recorded files.
pub struct Reader {
    pub connect: Connect,
    pub options: Options,
}

struct Source {
    path: PathBuf,
    reader: usize,
    /// The rows of each of its tables, to notice if it is replaced.
    lengths: Vec<u64>,
}

/// Where a table's rows are. The numbers are positions in the job's lists, and in the file's.
#[derive(Clone, Copy)]
struct Stored {
    source: usize,
    table: usize,
    layout: usize,
}

/// One table. The numbers are positions in the job's lists.
pub(crate) struct Entry {
    pub node: usize,
    pub layout: usize,
    pub task: Option<String>,
    pub rows: u64,
    stored: Stored,
}

pub struct Job<'a> {
    readers: &'a [Reader],
    pub(crate) observer: &'a dyn Observer,
    sources: Vec<Source>,
    /// In byte order of step and name, which is sh5util's.
    pub(crate) nodes: Vec<RecordedNode>,
    pub(crate) layouts: Vec<Table>,
    /// For each layout.
    rules: Vec<Rules>,
    /// Whether Slurm's values for "unknown" are given like any other.
    keeps_unknown: bool,
    /// Whether the zeros that stand for no reading are.
    pub(crate) keeps_blanks: bool,
    /// By node, then in byte order of series and task.
    pub(crate) tables: Vec<Entry>,
    /// Only one file is open at a time, since a job may have thousands.
    open: Option<(usize, Connection)>,
    /// Rows, for the progress bar.
    done: u64,
    total: u64,
}

type Found = BTreeMap<(String, String), (RecordedNode, Vec<Entry>)>;

impl<'a> Job<'a> {
    /// A file that cannot be read is skipped, unless none can.
    pub fn open(
        readers: &'a [Reader],
        files: &[PathBuf],
        selection: &Selection,
        observer: &'a dyn Observer,
    ) -> Result<Self, Error> {
        let mut job = Self {
            readers,
            observer,
            sources: Vec::new(),
            nodes: Vec::new(),
            layouts: Vec::new(),
            rules: Vec::new(),
            keeps_unknown: false,
            keeps_blanks: false,
            tables: Vec::new(),
            open: None,
            done: 0,
            total: 0,
        };
        running::wait_for_ended_steps(files);
        let mut found = Found::new();
        for (done, path) in files.iter().enumerate() {
            observer.progress(done as u64, files.len() as u64);
            // Damage in a file that was not asked for is no loss.
            let unwanted =
                || FileName::of(path).is_some_and(|name| !selection.takes(name.step, &name.node));
            match job.add(path, &mut found) {
                Ok(()) => {}
                Err(why) if files.len() == 1 => return Err(Error::read(path, why)),
                Err(_) if unwanted() => {}
                Err(_) if running::outlasts_this_process(path) => observer.note(&format!(
                    "{} is left out: this command runs while its step does",
                    path.display()
                )),
                Err(why) => observer.skipped(&format!("skipped {}: {why}", path.display())),
            }
        }
        if job.sources.is_empty() {
            return Err(Error::Refused("none of the files can be read".into()));
        }
        for (node, mut entries) in found.into_values() {
            let key = |entry: &Entry| (job.layouts[entry.layout].name.clone(), entry.task.clone());
            entries.sort_by_cached_key(key);
            job.tables
                .extend(entries.into_iter().map(|entry| Entry { node: job.nodes.len(), ..entry }));
            job.nodes.push(node);
        }
        job.rules = job.layouts.iter().map(Rules::new).collect();
        Ok(job)
    }

    /// Gives Slurm's cells as sh5util does, even those that mean "unknown".
    pub fn keep_unknown_values(&mut self) {
        self.keeps_unknown = true;
    }

    /// Whether a table is one of Slurm's series, and no experiment's.
    pub(crate) fn is_slurms(&self, table: usize) -> bool {
        !self.rules[self.tables[table].layout].is_empty() && !self.node(table).exact_times
    }

    /// The first plugin that takes the file reads it.
    fn add(&mut self, path: &Path, found: &mut Found) -> Result<(), String> {
        let mut refusal = None;
        for (reader, Reader { connect, options }) in self.readers.iter().enumerate() {
            let mut connection = Connection::new(connect());
            match connection.open_store(path, options.clone()) {
                Ok(Some(contents)) => {
                    let lengths = lists(&contents).2.iter().map(|table| table.rows).collect();
                    self.open = Some((self.sources.len(), connection));
                    self.sources.push(Source { path: path.into(), reader, lengths });
                    self.list(&contents, found);
                    return Ok(());
                }
                Ok(None) => {}
                Err(error) => refusal = refusal.or(Some(error.to_string())),
            }
        }
        Err(refusal
            .unwrap_or("it is not an HDF5 profile, and no other source plugin reads it".into()))
    }

    fn list(&mut self, contents: &Contents, found: &mut Found) {
        let (source, (nodes, layouts, tables)) = (self.sources.len() - 1, lists(contents));
        let share = |table: &Table| {
            self.layouts.iter().position(|known| known == table).unwrap_or_else(|| {
                self.layouts.push(table.clone());
                self.layouts.len() - 1
            })
        };
        let layouts: Vec<usize> = layouts.iter().map(share).collect();
        let mut entries: Vec<Vec<Entry>> = nodes.iter().map(|_| Vec::new()).collect();
        for (in_source, table) in tables.iter().enumerate() {
            let (layout, task, rows) = (layouts[table.layout], table.task.clone(), table.rows);
            let stored = Stored { source, table: in_source, layout };
            entries[table.node].push(Entry { node: 0, layout, task, rows, stored });
        }
        for (node, entries) in nodes.iter().zip(entries) {
            let key = (node.step.clone(), node.name.clone());
            let (known, earlier) = found.entry(key).or_insert_with(|| (node.clone(), Vec::new()));
            known.cpus_per_task = known.cpus_per_task.or(node.cpus_per_task);
            let name = |entry: &Entry| (&self.layouts[entry.layout].name, entry.task.clone());
            let is_repeated =
                |old: &Entry| old.rows > 0 && entries.iter().any(|new| name(old) == name(new));
            if let Some(first) = earlier.iter().find(|old| is_repeated(old)) {
                if self.outline(earlier) != self.outline(&entries) {
                    self.report_conflict(node, first.stored.source, source);
                }
                continue;
            }
            earlier.retain(|old| entries.iter().all(|new| name(old) != name(new)));
            earlier.extend(entries);
        }
    }

    /// Each table's layout, length and last row.
    fn outline(&mut self, entries: &[Entry]) -> Vec<(usize, u64, Option<Vec<u64>>)> {
        let outline = |&Entry { layout, rows, stored, .. }: &Entry| {
            (layout, rows, self.fetch(stored, rows.saturating_sub(1)..rows).ok())
        };
        entries.iter().map(outline).collect()
    }

    /// A merged file beside its own inputs is usual. Two runs of a requeued job are not.
    fn report_conflict(&self, node: &RecordedNode, first: usize, second: usize) {
        let [first, second] = [first, second].map(|source| self.sources[source].path.display());
        let RecordedNode { step, name, .. } = node;
        self.observer.skipped(&format!(
            "skipped node {name} of step {step} in {second}: {first} has other rows for it; read them one at a time"
        ));
    }

    pub(crate) fn layout(&self, table: usize) -> &Table {
        &self.layouts[self.tables[table].layout]
    }

    /// The table's column of this name, and its position.
    pub(crate) fn column(&self, table: usize, name: &str) -> Option<(usize, &Column)> {
        self.layout(table).columns.iter().enumerate().find(|(_, column)| column.name == name)
    }

    pub(crate) fn node(&self, table: usize) -> &RecordedNode {
        &self.nodes[self.tables[table].node]
    }

    /// `Energy`, or `Task_3`.
    pub(crate) fn table_name(&self, table: usize) -> String {
        match (self.layout(table).name.as_str(), &self.tables[table].task) {
            (selection::TASKS, Some(task)) => format!("Task_{task}"),
            (series, Some(task)) => format!("{series}_{task}"),
            (series, None) => series.into(),
        }
    }

    /// Splits `tables` where the step changes.
    pub(crate) fn by_step<'t>(&self, tables: &'t [usize]) -> Vec<&'t [usize]> {
        tables.chunk_by(|a, b| self.node(*a).step == self.node(*b).step).collect()
    }
}
