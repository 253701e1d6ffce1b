//! What differs between runs, and how they scale.

use std::collections::BTreeSet;

use serde::Serialize;

use super::group::{Group, RESOURCES};
use super::runs::{Shape, Variant};
use super::spread::Spread;
use crate::caveat::Caveat;
use crate::figure::Figure;
use crate::format::printable;

/// Those that changed most.
const MOST_FUNCTIONS: usize = 15;
/// Rounding leaves less than this to a function that only calls others.
const LEAST_SECONDS: f64 = 1e-10;

#[derive(Serialize)]
pub struct Cell {
    #[serde(flatten)]
    pub spread: Spread,
    /// From the first column, as a fraction of it.
    pub change: Option<f64>,
    /// Whether chance explains the difference. `None` unless both were repeated.
    pub within_spread: Option<bool>,
}

#[derive(Serialize)]
pub struct Row {
    pub group: Group,
    pub name: String,
    pub unit: String,
    pub caveats: Vec<Caveat>,
    /// `None` where it was not measured.
    pub cells: Vec<Option<Cell>>,
}

#[derive(Serialize)]
pub struct Column {
    pub name: String,
    pub command: String,
    pub runs: usize,
    #[serde(skip)]
    pub is_stretched: bool,
}

/// Runs side by side. The first column is the baseline.
#[derive(Serialize)]
pub struct Changes {
    /// Which part of a sweep it is. Empty if there is none.
    pub label: String,
    pub columns: Vec<Column>,
    /// What the functions' rows hold. `None` unless all columns have profiles of one kind.
    pub function_time: Option<&'static str>,
    pub rows: Vec<Row>,
}

fn spread(variant: &Variant, key: &(Group, String)) -> Option<Spread> {
    let figures = variant.values.get(key).map_or(&[][..], Vec::as_slice);
    let mut values: Vec<f64> = figures.iter().map(|figure| figure.value).collect();
    if key.0 == Group::Functions && !values.is_empty() {
        // A whole profile that lacks a function saw no time in it.
        values.resize(variant.runs.max(values.len()), 0.0);
    }
    (!values.is_empty()).then(|| Spread::of(&values))
}

fn row(variants: &[(&str, &Variant)], key: &(Group, String)) -> Row {
    let figures = || variants.iter().flat_map(|variant| variant.1.values.get(key)).flatten();
    let all = Figure::new(0.0, "").with(figures().flat_map(|figure| &figure.caveats));
    let base = spread(variants[0].1, key);
    let cell = |(at, (_, variant)): (usize, &(&str, &Variant))| {
        let (spread, base) = (spread(variant, key)?, base.filter(|_| at > 0));
        let change = base.map(|base| {
            if spread.mean == base.mean { 0.0 } else { (spread.mean - base.mean) / base.mean.abs() }
        });
        let within_spread = base.and_then(|base| base.is_like(&spread));
        Some(Cell { spread, change: change.filter(|change| change.is_finite()), within_spread })
    };
    Row {
        group: key.0,
        name: variants
            .iter()
            .rev()
            .find_map(|it| it.1.labels.get(&key.1))
            .unwrap_or(&key.1)
            .clone(),
        unit: figures().next().map(|figure| figure.unit.clone()).unwrap_or_default(),
        caveats: all.caveats,
        cells: variants.iter().enumerate().map(cell).collect(),
    }
}

impl Row {
    /// The largest distance from the baseline, with 0 for what is absent. Of one column, its value.
    fn distance(&self) -> f64 {
        let mean = |cell: &Option<Cell>| cell.as_ref().map_or(0.0, |cell| cell.spread.mean);
        let base = if self.cells.len() > 1 { mean(&self.cells[0]) } else { 0.0 };
        self.cells.iter().map(|cell| (mean(cell) - base).abs()).fold(0.0, f64::max)
    }
}

impl Changes {
    pub fn new(label: String, variants: &[(&str, &Variant)]) -> Self {
        let clock = variants[0].1.clock;
        let function_time =
            clock.filter(|_| variants.iter().all(|variant| variant.1.clock == clock));
        let keys: BTreeSet<_> =
            variants.iter().flat_map(|variant| variant.1.values.keys()).collect();
        let keys =
            keys.into_iter().filter(|key| key.0 != Group::Functions || function_time.is_some());
        let mut rows: Vec<Row> = keys.map(|key| row(variants, key)).collect();
        let order = |row: &Row| match row.group {
            Group::Resources => {
                RESOURCES.iter().position(|name| *name == row.name).unwrap_or(0) as f64
            }
            Group::Functions => -row.distance(),
            _ => 0.0,
        };
        rows.sort_by(|a, b| a.group.cmp(&b.group).then(order(a).total_cmp(&order(b))));
        let column = |(name, variant): &(&str, &Variant)| Column {
            name: (*name).into(),
            command: variant.command.clone(),
            runs: variant.runs,
            is_stretched: variant.is_stretched,
        };
        Self { label, columns: variants.iter().map(column).collect(), function_time, rows }
    }

    /// Leaves out the functions that changed least.
    pub fn shown(&self, group: Group) -> impl Iterator<Item = &Row> {
        let most = if group == Group::Functions { MOST_FUNCTIONS } else { usize::MAX };
        self.of(group).take(most)
    }

    /// Leaves out the functions without time.
    pub fn of(&self, group: Group) -> impl Iterator<Item = &Row> {
        let has_time =
            |row: &Row| row.cells.iter().flatten().any(|cell| cell.spread.mean > LEAST_SECONDS);
        let is_shown =
            move |row: &&Row| row.group == group && (group != Group::Functions || has_time(row));
        self.rows.iter().filter(is_shown)
    }
}

#[derive(Serialize)]
pub struct Point {
    pub label: String,
    pub processes: u32,
    pub threads: Option<u32>,
    pub wall_time: Spread,
    /// The label of the point from which the speed-up is counted.
    pub baseline: String,
    pub speedup: f64,
    /// The speed-up, over the growth in processes times threads.
    pub efficiency: Option<f64>,
    /// Of the whole nodes.
    pub energy: Option<Spread>,
    pub peak_memory: Option<Spread>,
}

#[derive(Serialize)]
pub struct Scaling {
    pub name: String,
    pub points: Vec<Point>,
}

/// Names a shape by what differs among `all`.
pub fn label<'a>(shape: &Shape, all: impl Iterator<Item = &'a Shape> + Clone) -> String {
    let differs = |is_same: &dyn Fn(&Shape) -> bool| !all.clone().all(is_same);
    let mut parts = Vec::new();
    if differs(&|other| other.processes == shape.processes) {
        parts.push(format!("processes={}", shape.processes));
    }
    if differs(&|other| other.threads == shape.threads) {
        parts.push(
            shape.threads.map_or("threads not set".into(), |count| format!("threads={count}")),
        );
    }
    for (name, value) in &shape.environment {
        if differs(&|other| other.environment.get(name) == Some(value)) {
            parts.push(printable(&format!("{name}={}", value.as_os_str().display())));
        }
    }
    parts.join(" ")
}

impl Scaling {
    /// Each is set against the smallest that has the same variables, or else against the first.
    pub fn new(name: &str, variants: &[(String, &Variant)]) -> Self {
        let cores = |variant: &Variant| {
            f64::from(variant.shape.processes) * f64::from(variant.shape.threads.unwrap_or(1))
        };
        let value =
            |variant: &Variant, name: &str| spread(variant, &(Group::Resources, name.into()));
        let is_sweep_of_size =
            variants.iter().any(|variant| cores(variant.1) != cores(variants[0].1));
        let point = |(label, variant): &(String, &Variant)| {
            let kin = variants
                .iter()
                .filter(|other| other.1.shape.environment == variant.shape.environment);
            let smallest = kin.min_by(|a, b| cores(a.1).total_cmp(&cores(b.1)));
            let (baseline, base) = smallest.filter(|_| is_sweep_of_size).unwrap_or(&variants[0]);
            let wall_time = value(variant, RESOURCES[0])?;
            let speedup = value(base, RESOURCES[0])?.mean / wall_time.mean;
            // Without a setting, the number of threads is the program's own choice.
            let is_known =
                is_sweep_of_size && base.shape.threads.is_some() == variant.shape.threads.is_some();
            Some(Point {
                label: label.clone(),
                processes: variant.shape.processes,
                threads: variant.shape.threads,
                wall_time,
                baseline: baseline.clone(),
                speedup,
                efficiency: is_known.then(|| speedup * cores(base) / cores(variant)),
                energy: value(variant, RESOURCES[2]),
                peak_memory: value(variant, RESOURCES[3]),
            })
        };
        Self { name: name.into(), points: variants.iter().filter_map(point).collect() }
    }
}
