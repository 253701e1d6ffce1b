//! Tables from which Slurm's sh5util gets the right figures, although it counts every cell.

use std::io;

use perfrig_experiment::SeriesTotals;
use perfrig_sdk::wire::Row;
use perfrig_sdk::{Column, Kind, Scope, Table};

use crate::{SeriesWriter, TableWriter};

const TASKS: &str = "Tasks";
/// The group that has the rows of `Tasks` as they were sampled. No plugin's table has a dot.
pub const ALL_TASK_ROWS: &str = "Tasks.all";

fn encode(column: &Column, value: f64) -> u64 {
    if column.integer { value.round() as u64 } else { value.to_bits() }
}

/// A row, with the seconds at which its interval starts and ends.
struct Interval {
    from: f64,
    to: f64,
    row: Row,
}

impl Interval {
    fn extend(&mut self, later: &Self, columns: &[Column]) {
        let (first, second) = (self.to - self.from, later.to - later.from);
        for (at, column) in columns.iter().enumerate() {
            let Some(cell) = later.row.cell(at) else { continue };
            let (old, new) = (self.row.cell(at).map(|old| column.decode(old)), column.decode(cell));
            self.row.cells[at] = match (old, column.kind) {
                (Some(old), Kind::Difference) => encode(column, old + new),
                (Some(old), Kind::Gauge) if first > 0.0 => {
                    encode(column, old + (new - old) * second / (first + second))
                }
                _ => cell,
            };
        }
        self.row.measured |= later.row.measured;
        self.to = later.to;
    }
}

/// A task has no memory or threads before its start and after its end. So those rows are joined
/// to their neighbours, which keeps the sums, and the rows as they were go to a second table.
struct TaskRows {
    all: TableWriter,
    /// The position of `RSS`, if it was ever measured.
    memory: Option<usize>,
    latest: Option<Interval>,
}

impl TaskRows {
    /// Gives the row before, once that is complete.
    fn push(&mut self, time: f64, row: &Row, columns: &[Column]) -> Option<Interval> {
        let from = self.latest.as_ref().map_or(time, |latest| latest.to);
        let next = Interval { from, to: time, row: row.clone() };
        let lacks_memory = |row: &Row| self.memory.is_some_and(|at| row.cell(at).is_none());
        match &mut self.latest {
            Some(latest)
                if latest.from == latest.to || lacks_memory(&latest.row) || lacks_memory(row) =>
            {
                latest.extend(&next, columns);
                None
            }
            latest => latest.replace(next),
        }
    }
}

pub struct SlurmTable {
    output: TableWriter,
    columns: Vec<Column>,
    /// For each column, what stands in a cell that was not measured. `None` is NaN, for a column
    /// that has no value over the run.
    fillers: Vec<Option<u64>>,
    tasks: Option<TaskRows>,
}

impl SeriesWriter {
    /// Adds the table whose rows come to `totals`.
    pub fn slurm_table(
        &self,
        node: &str,
        rank: u32,
        start: f64,
        table: &Table,
        totals: &SeriesTotals,
    ) -> io::Result<SlurmTable> {
        let (mut stored, mut fillers) = (table.clone(), Vec::new());
        for (column, total) in stored.columns.iter_mut().zip(&totals.columns) {
            // A level's mean changes neither its extremes nor its mean.
            let is_level = column.kind == Kind::Gauge;
            fillers.push(total.value.map(|mean| if is_level { encode(column, mean) } else { 0 }));
            column.integer &= total.value.is_some();
        }
        let mut tasks = None;
        if table.name == TASKS && table.scope == Scope::Task {
            let mut all = table.clone();
            all.name = ALL_TASK_ROWS.into();
            let mut columns = totals.columns.iter();
            let memory = columns.position(|column| column.name == "RSS" && column.value.is_some());
            let all = self.table(node, rank, start, &all, totals.rows)?;
            tasks = Some(TaskRows { all, memory, latest: None });
        }
        let output = self.table(node, rank, start, &stored, totals.rows)?;
        Ok(SlurmTable { output, columns: table.columns.clone(), fillers, tasks })
    }
}

impl SlurmTable {
    /// Adds the row taken `time` seconds after the start.
    pub fn push(&mut self, time: f64, row: &Row) -> io::Result<()> {
        let Some(tasks) = &mut self.tasks else { return self.write(time, row) };
        tasks.all.push(time, row)?;
        let complete = tasks.push(time, row, &self.columns);
        complete.map_or(Ok(()), |interval| self.write(interval.to, &interval.row))
    }

    pub fn finish(mut self) -> io::Result<()> {
        if let Some(TaskRows { all, latest, .. }) = self.tasks.take() {
            all.finish()?;
            latest.map_or(Ok(()), |interval| self.write(interval.to, &interval.row))?;
        }
        self.output.finish()
    }

    fn write(&mut self, time: f64, row: &Row) -> io::Result<()> {
        self.output.push_with(time, row.measured, |at, _| {
            match (row.cell(at), &mut self.fillers[at]) {
                (cell, None) => {
                    cell.map_or(f64::NAN, |cell| self.columns[at].decode(cell)).to_bits()
                }
                (None, Some(filler)) => *filler,
                (Some(cell), Some(filler)) => {
                    if self.columns[at].kind == Kind::Total {
                        *filler = cell;
                    }
                    cell
                }
            }
        })
    }
}
