use std::time::{Duration, Instant};

use super::harness::{Harness, HeldProgram, accept_unavailable, require};
use crate::wire::{Opened, Row, Setup, Tick};
use crate::{Column, Error, Exit, Kind, Result, Table, Usage};

const INTERVAL: Duration = Duration::from_millis(50);
const SAMPLES: usize = 4;

pub(super) fn run(harness: &mut Harness) {
    let check = |harness: &mut Harness| {
        let setup = harness.setup(false)?;
        let (rows, explained) = one_pass(harness, setup)?;
        let has_values = rows.iter().any(|row| row.measured != 0);
        require(has_values || explained, || "it sets no cell, and does not say why".into())
    };
    if harness.step("its source samples a program", check).is_some() {
        harness.step("its source does so again in a second pass", check);
    }
    harness.step("its source copes with a machine that lacks its files", |harness| {
        let setup = harness.setup(true)?;
        accept_unavailable(one_pass(harness, setup))
    });
}

/// Gives the rows, and whether the source said that something is unavailable.
fn one_pass(harness: &Harness, setup: Setup) -> Result<(Vec<Row>, bool)> {
    let mut source = harness.connect();
    let Opened { tables, poll_every, .. } = source.open_source(setup)?;
    let mut held = HeldProgram::hold()?;
    source.attach(held.program())?;
    let mut rows = source.sample(Tick { first: true, ..Tick::default() })?;
    held.release();
    let (mut held, mut previous) = (Some(held), Instant::now());
    for last in (1..=SAMPLES).map(|number| number == SAMPLES) {
        std::thread::sleep(INTERVAL);
        if poll_every.is_some() {
            source.poll(previous.elapsed().as_secs_f64())?;
        }
        held.take_if(|_| last);
        let seconds = std::mem::replace(&mut previous, Instant::now()).elapsed().as_secs_f64();
        rows.extend(source.sample(Tick { last, seconds, ..Tick::default() })?);
    }
    source.finish(Exit::Code(0), Usage::default())?;
    if let Some(column) = source.refused.as_deref().or_else(|| falling_total(&tables, &rows)) {
        return Err(Error::failed(format!("the running total {column} fell; a level is a gauge")));
    }
    Ok((rows, !source.remarks.unavailable.is_empty()))
}

/// `rows` has one row of each table for each sample.
fn falling_total<'a>(tables: &'a [Table], rows: &[Row]) -> Option<&'a str> {
    let steps = rows.iter().zip(rows.iter().skip(tables.len())).zip(tables.iter().cycle());
    steps.into_iter().find_map(|((earlier, later), table)| {
        let fell = |(at, column): &(usize, &Column)| {
            let value = |row: &Row| row.cell(*at).map(|cell| column.decode(cell));
            column.kind == Kind::Total && value(later).is_some_and(|now| Some(now) < value(earlier))
        };
        table.columns.iter().enumerate().find(fell).map(|(_, column)| column.name.as_str())
    })
}

pub(super) fn foreign_file(harness: &mut Harness) -> Result<()> {
    let file = harness.scratch()?.join("of.another-kind");
    std::fs::write(&file, [0xff; 64])?;
    let contents = harness.connect().open_store(&file, harness.options.clone())?;
    require(contents.is_none(), || "it takes any file, which keeps it from other plugins".into())
}
