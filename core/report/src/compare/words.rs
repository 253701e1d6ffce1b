//! What the text and the page of a comparison both say.

use std::collections::BTreeMap;

use super::Comparison;
use super::changes::{Cell, Changes, Point, Row, Scaling};
use super::group::Group;
use super::spread::Spread;
use crate::format::{counted, function_name, percent, quantity, shortened};

const LONGEST_WHOLE_NAME: usize = 2000;

fn value(spread: &Spread, unit: &str) -> String {
    let deviation = spread.deviation.filter(|_| spread.mean != 0.0);
    let deviation =
        deviation.map(|deviation| format!(" ±{}", percent(deviation / spread.mean.abs())));
    quantity(spread.mean, unit) + &deviation.unwrap_or_default()
}

fn change(cell: &Cell) -> String {
    let mark = if cell.within_spread == Some(true) { " ~" } else { "" };
    match cell.change {
        Some(0.0) => "same".into(),
        Some(change) if change.abs() < 0.0005 => format!("0%{mark}"),
        Some(change) => format!("{}{}{mark}", if change > 0.0 { "+" } else { "" }, percent(change)),
        None => String::new(),
    }
}

/// The heads of [`cells`].
pub fn columns(changes: &Changes) -> Vec<String> {
    let mut heads = Vec::new();
    for (at, column) in changes.columns.iter().enumerate() {
        let runs = (column.runs > 1).then(|| format!(" ({})", counted(column.runs, "run")));
        heads.push(format!("{}{}", column.name, runs.unwrap_or_default()));
        heads.extend((at > 0).then(|| "change".into()));
    }
    heads
}

pub fn cells(row: &Row) -> Vec<String> {
    let absent = if row.group == Group::Functions { "not seen" } else { "not measured" };
    let mut texts = Vec::new();
    for (at, cell) in row.cells.iter().enumerate() {
        texts.push(cell.as_ref().map_or(absent.into(), |cell| value(&cell.spread, &row.unit)));
        texts.extend((at > 0).then(|| cell.as_ref().map(change).unwrap_or_default()));
    }
    texts
}

pub fn heading(changes: &Changes, group: Group) -> String {
    match group {
        Group::Resources => "Resources".into(),
        Group::Counters => "Counters".into(),
        Group::Other => "From other plugins".into(),
        Group::Functions => format!("Functions: own {}", changes.function_time.unwrap_or_default()),
    }
}

pub fn whole_name(row: &Row) -> String {
    shortened(&row.name, LONGEST_WHOLE_NAME)
}

/// Short names for some rows. Those that would look the same, as overloads do, get a number.
pub struct Names<'a> {
    most: usize,
    /// The first has the number 1.
    pub numbered: Vec<&'a Row>,
}

impl<'a> Names<'a> {
    pub fn new(rows: impl Iterator<Item = &'a Row>, most: usize) -> Self {
        let rows = Vec::from_iter(rows.map(|row| (function_name(&row.name, most), row)));
        let mut counts = BTreeMap::<&str, usize>::new();
        rows.iter().for_each(|(short, _)| *counts.entry(short).or_default() += 1);
        let alike = rows.iter().filter(|(short, row)| counts[&**short] > 1 && *short != row.name);
        Self { most, numbered: alike.map(|(_, row)| *row).collect() }
    }

    pub fn of(&self, row: &Row) -> String {
        let at = self.numbered.iter().position(|it| std::ptr::eq(*it, row));
        let mark = at.map(|at| format!(" [{}]", at + 1));
        function_name(&row.name, self.most) + &mark.unwrap_or_default()
    }
}

impl Scaling {
    /// The first has the heads.
    pub(super) fn rows(&self) -> Vec<Vec<String>> {
        type Text = fn(&Point) -> Option<String>;
        let columns: [(&str, Text); 7] = [
            ("", |point| Some(point.label.clone())),
            ("Runs", |point| Some(point.wall_time.runs.to_string())),
            ("Wall time", |point| Some(value(&point.wall_time, "s"))),
            ("Speed-up", |point| {
                Some(if point.baseline == point.label {
                    "baseline".into()
                } else {
                    format!("{:.2}", point.speedup)
                })
            }),
            ("Efficiency", |point| point.efficiency.map(percent)),
            ("Energy (whole nodes)", |point| point.energy.map(|spread| value(&spread, "J"))),
            ("Peak memory (one rank)", |point| point.peak_memory.map(|spread| value(&spread, "B"))),
        ];
        let used = || {
            columns
                .iter()
                .filter(|column| self.points.iter().any(|point| column.1(point).is_some()))
        };
        let line = |point| used().map(|column| column.1(point).unwrap_or_default()).collect();
        let mut lines = vec![used().map(|column| column.0.into()).collect()];
        lines.extend(self.points.iter().map(line));
        lines
    }
}

impl Comparison {
    /// How to read the spreads.
    pub(super) fn key(&self) -> &'static str {
        let columns =
            self.comparisons.iter().flat_map(|changes| &changes.columns).map(|column| column.runs);
        let points = self
            .scaling
            .iter()
            .flat_map(|scaling| &scaling.points)
            .map(|point| point.wall_time.runs);
        match columns.chain(points).all(|runs| runs > 1) {
            true => "± is the standard deviation; ~ marks a change that chance can explain.",
            false => "One run shows no spread: repeat it to tell a small change from chance.",
        }
    }
}
