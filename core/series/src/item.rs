//! One column of all chosen tables, with a line for each moment.

use std::collections::BTreeMap;

use crate::align::Aligned;
use crate::text::Tally;
use crate::{Cell, Choice, Error, Job, Lines, Syntax};

/// The misspelling is sh5util's, and scripts rely on it.
const CSV_HEADER: [&str; 9] =
    ["Step", "ElaspedTime", "MinNode", "MinValue", "MaxNode", "MaxValue", "Sum", "Avg", "NumNodes"];

/// The moment of a step at which the sum was greatest.
pub struct Peak {
    pub step: String,
    pub item: String,
    pub time: Cell<'static>,
    pub sum: Cell<'static>,
    pub mean: Cell<'static>,
}

pub fn item(
    job: &mut Job,
    choice: &Choice,
    typed: &str,
    mut lines: Lines,
) -> Result<Vec<Peak>, Error> {
    let mut choice = choice.clone();
    let item = job.choose_item(&mut choice, typed)?;
    let mut header = CSV_HEADER.map(String::from).to_vec();
    if lines.syntax() == Syntax::Json {
        header[1] = "ElapsedTime".into();
    }
    // The same task on the same node has the same column in every step.
    let label =
        |job: &Job, table: usize| format!("{} {}", job.table_name(table), job.node(table).name);
    let mut columns = BTreeMap::new();
    for &table in &choice.tables {
        columns.entry(label(job, table)).or_insert_with_key(|label| {
            header.push(label.clone());
            header.len() - 1 - CSV_HEADER.len()
        });
    }
    lines.header(header);

    job.expect(&choice.tables);
    let mut peaks = Vec::new();
    for tables in job.by_step(&choice.tables) {
        let mut positions = vec![None; columns.len()];
        for (position, table) in tables.iter().enumerate() {
            positions[columns[&label(job, *table)]] = Some(position);
        }
        let aligned = Aligned::new(job, tables, &item, choice.time);
        if let Some((time, tally)) = write_step(job, tables, aligned, &positions, &mut lines)? {
            let (step, [_, _, sum, mean]) = (job.node(tables[0]).step.clone(), tally.cells());
            peaks.push(Peak { step, item: item.clone(), time, sum, mean });
        }
    }
    lines.finish()?;
    Ok(peaks)
}

/// `positions` says which table, if any, fills each column. Gives the step's peak.
fn write_step(
    job: &mut Job,
    tables: &[usize],
    mut aligned: Aligned,
    positions: &[Option<usize>],
    lines: &mut Lines,
) -> Result<Option<(Cell<'static>, Tally)>, Error> {
    let exact = tables.iter().any(|table| job.node(*table).exact_times);
    let mut peak: Option<(Cell, Tally)> = None;
    while let Some(seconds) = aligned.advance(job) {
        let time = if exact { Cell::Real(seconds) } else { Cell::Integer(seconds as u64) };
        let mut tally = Tally::new(aligned.integer);
        for (position, cell) in aligned.cells.iter().enumerate() {
            cell.inspect(|word| tally.add(*word, position));
        }
        let [least_at, greatest_at] = tally.places().map(|at| {
            let (node, task) = (&job.node(tables[at]).name, &job.tables[tables[at]].task);
            task.as_ref().map_or_else(|| node.clone(), |task| format!("{task} {node}"))
        });
        let [least, greatest, sum, mean] = tally.cells();
        let (step, count) = (Cell::Text(&job.node(tables[0]).step), Cell::Integer(tally.count));
        let (least_at, greatest_at) = (Cell::Text(&least_at), Cell::Text(&greatest_at));
        for cell in [step, time, least_at, least, greatest_at, greatest, sum, mean, count] {
            lines.push(cell);
        }
        for position in positions {
            lines.push(Cell::of(position.and_then(|at| aligned.cells[at]), aligned.integer));
        }
        lines.end_line();
        lines.drain()?;
        if peak.is_none_or(|(_, best)| tally.sum() > best.sum()) {
            peak = Some((time, tally));
        }
    }
    Ok(peak)
}
