//! A series as lines: one for each row, or one for each table.

use perfrig_sdk::{Kind, Table};

use crate::error::few;
use crate::job::Cursor;
use crate::text::{Prefix, Tally};
use crate::{Cell, Choice, Error, Job, Lines};

#[derive(Clone, Copy)]
pub enum Level {
    TimeSeries,
    Totals(EmptyTable),
}

/// The totals of a table that has no rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EmptyTable {
    /// As sh5util has them.
    Zeros,
    Blank,
}

pub fn extract(
    job: &mut Job,
    choice: &Choice,
    level: Level,
    mut lines: Lines,
) -> Result<(), Error> {
    job.keeps_blanks = matches!(level, Level::TimeSeries);
    let columns = job.columns(choice);
    let exact = choice.tables.iter().any(|table| job.node(*table).exact_times);
    let mut header = vec!["Step".to_owned(), "Node".into()];
    header.extend(choice.several.then(|| "Series".into()));
    header.push("ElapsedTime".into());
    let names = ["EpochTime"].into_iter().chain(columns.iter().map(String::as_str));
    match level {
        Level::TimeSeries => {
            header.extend(names.chain(exact.then_some("ExactTime")).map(Into::into))
        }
        Level::Totals(_) => {
            header.extend(names.flat_map(|name| {
                ["Min", "Max", "Sum", "Avg"].map(|figure| format!("{figure}_{name}"))
            }));
            note_running_totals(job, choice, &columns);
        }
    }
    lines.header(header);

    job.expect(&choice.tables);
    for &table in &choice.tables {
        let (node, name) = (job.node(table), job.table_name(table));
        let task = job.tables[table].task.as_deref().filter(|_| choice.series.is_some());
        let mut start = vec![Cell::Text(&node.step), Cell::Text(&node.name)];
        start.extend(choice.several.then_some(Cell::Text(task.unwrap_or(&name))));
        let place = |name: &String| job.column(table, name).map(|(at, own)| (at, own.integer));
        let part = TableLines {
            table,
            start: lines.prefix(&start),
            places: columns.iter().map(place).collect(),
        };
        match level {
            Level::TimeSeries => part.rows(job, choice, exact, &mut lines)?,
            Level::Totals(empty) => part.totals(job, choice, empty, &mut lines),
        }
        lines.drain()?;
    }
    lines.finish()
}

fn note_running_totals(job: &Job, choice: &Choice, columns: &[String]) {
    let is_chosen =
        |layout: &&Table| choice.series.as_ref().is_none_or(|name| layout.name == *name);
    let all = job.layouts.iter().filter(is_chosen).flat_map(|layout| &layout.columns);
    let is_total =
        |name: &&String| all.clone().any(|own| own.kind == Kind::Total && own.name == **name);
    let names: Vec<_> = columns.iter().filter(is_total).collect();
    // Every task table has one, Pages, which would bring this note to nearly every extract.
    if names.len() > 1 {
        job.observer.note(&format!(
            "Sum and Avg mean nothing for running totals ({}); 'perfrig series summary' gives the amounts",
            few(names)
        ));
    }
}

/// One table's lines.
struct TableLines {
    table: usize,
    start: Prefix,
    /// For each column of the output, where the table has it and whether it is an integer.
    places: Vec<Option<(usize, bool)>>,
}

impl TableLines {
    fn rows(
        &self,
        job: &mut Job,
        choice: &Choice,
        exact: bool,
        lines: &mut Lines,
    ) -> Result<(), Error> {
        let mut cursor = Cursor::new(self.table, choice.time);
        while job.advance(&mut cursor, u64::MAX, |row| {
            lines.begin(&self.start);
            lines.push(Cell::Integer(row.seconds() as u64));
            lines.push(Cell::Integer(row.epoch()));
            for place in &self.places {
                lines.push(
                    place.map_or(Cell::Empty, |(at, integer)| Cell::of(row.cell(at), integer)),
                );
            }
            if exact {
                lines.push(Cell::Real(row.seconds()));
            }
            lines.end_line();
        }) {
            lines.drain()?;
        }
        Ok(())
    }

    /// A table that has lost rows gets no line, since its sums would be wrong.
    fn totals(&self, job: &mut Job, choice: &Choice, empty: EmptyTable, lines: &mut Lines) {
        let columns = job.layout(self.table).columns.iter();
        let mut tallies: Vec<_> = columns.map(|column| Tally::new(column.integer)).collect();
        let (mut epochs, mut last) = (Tally::new(true), None);
        let whole = job.scan(self.table, choice.time, |row| {
            last = Some(row.seconds() as u64);
            epochs.add(row.epoch(), 0);
            for (at, tally) in tallies.iter_mut().enumerate() {
                if let Some(word) = row.cell(at) {
                    tally.add(word, 0);
                }
            }
        });
        if !whole {
            return;
        }
        let zeros = last.is_none() && empty == EmptyTable::Zeros;
        lines.begin(&self.start);
        lines.push(Cell::of(last.or(zeros.then_some(0)), true));
        let own = self.places.iter().map(|place| place.map(|(at, _)| &tallies[at]));
        for tally in [Some(&epochs)].into_iter().chain(own) {
            let cells = tally
                .filter(|tally| tally.count > 0 || zeros)
                .map_or([Cell::Empty; 4], Tally::cells);
            cells.into_iter().for_each(|cell| lines.push(cell));
        }
        lines.end_line();
    }
}
