//! One column over time, with a panel for each step.

mod curve;
mod escaper;
mod svg;
mod terminal;

use perfrig_sdk::Kind;
use perfrig_settings::format::printable;

use crate::{Choice, Error, Job};
use curve::{Curve, Point};
pub use escaper::Escaper;

/// With more tables than this, a panel shows their highest, mean and lowest value.
const MOST_CURVES: usize = 6;
const MOST_PANELS: usize = 16;

pub struct Plot {
    title: String,
    panels: Vec<Panel>,
}

struct Panel {
    title: String,
    /// Each with its label.
    curves: Vec<(String, Vec<Point>)>,
    time: Axis,
    value: Axis,
}

/// From one round number to another.
struct Axis {
    low: f64,
    step: f64,
    steps: usize,
}

impl Axis {
    fn new(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values
            .fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let (low, high) = (low.clamp(-1e300, 1e300), high.clamp(-1e300, 1e300));
        let rough = Some((high - low) / 8.0).filter(|step| *step > 1e-300).unwrap_or(1.0);
        let power = 10f64.powf(rough.log10().floor());
        let step = power
            * [1.0, 2.0, 5.0].into_iter().find(|digit| digit * power >= rough).unwrap_or(10.0);
        let low = (low / step).floor() * step;
        Self { low, step, steps: (((high - low) / step - 1e-9).ceil() as usize).clamp(1, 10) }
    }

    /// From 0 to 1.
    fn share(&self, value: f64) -> f64 {
        ((value - self.low) / (self.step * self.steps as f64)).clamp(0.0, 1.0)
    }

    /// Each tick's share and label.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        (0..=self.steps).map(move |at| {
            let value = self.low + at as f64 * self.step;
            let is_long = decimals > 6 || value.abs() >= 1e10;
            let label =
                if is_long { format!("{value:.2e}") } else { format!("{value:.decimals$}") };
            (at as f64 / self.steps as f64, label)
        })
    }
}

impl Plot {
    /// Without an `item`, the most telling column of the series is drawn.
    pub fn new(job: &mut Job, choice: &Choice, item: Option<&str>) -> Result<Self, Error> {
        let columns = job.columns(choice);
        let usual = ["CPUUtilization", "Power", "NodePower", "CurrPower", "InMB", "ReadMB"];
        let usual = usual.into_iter().find(|name| columns.iter().any(|column| column == name));
        let typed = item.or(usual).or(columns.first().map(String::as_str)).unwrap_or_default();
        let mut choice = choice.clone();
        let item = job.choose_item(&mut choice, typed)?;
        job.expect(&choice.tables);

        let mut steps = job.by_step(&choice.tables);
        steps.sort_by_key(|tables| job.node(tables[0]).step.parse::<u64>().unwrap_or(u64::MAX));
        if steps.len() > MOST_PANELS {
            let all = steps.len();
            job.observer
                .note(&format!("only {MOST_PANELS} of {all} steps are drawn; choose with --step"));
            steps.truncate(MOST_PANELS);
        }
        let panels =
            steps.iter().filter_map(|tables| Panel::new(job, tables, &item, &choice)).collect();
        let first = choice
            .tables
            .first()
            .and_then(|&table| Some((job.layout(table), job.column(table, &item)?.1)));
        let title = first.map_or(item.clone(), |(layout, column)| {
            let unit =
                if column.unit.is_empty() { String::new() } else { format!(" [{}]", column.unit) };
            let (kind, whose) = (column.kind, column.scope.unwrap_or(layout.scope));
            let kind = match kind {
                Kind::Difference => ", since the previous sample",
                Kind::Total => ", running total",
                _ => "",
            };
            let whose =
                if whose == perfrig_sdk::Scope::Task { "" } else { ", not only this job's" };
            format!("{} {item}{unit}{kind}{whose}", layout.name)
        });
        Ok(Self { title: printable(&title), panels })
    }

    pub fn is_empty(&self) -> bool {
        self.panels.is_empty()
    }
}

impl Panel {
    /// `None` if nothing was measured.
    fn new(job: &mut Job, tables: &[usize], item: &str, choice: &Choice) -> Option<Self> {
        let is_crowd = tables.len() > MOST_CURVES;
        let mut gathered: Vec<(String, Curve)> = Vec::new();
        for &table in tables {
            if gathered.is_empty() || !is_crowd {
                let (node, task) = (&job.node(table).name, &job.tables[table].task);
                let label =
                    task.as_ref().map_or(node.clone(), |task| format!("task {task} on {node}"));
                gathered.push((printable(&label), Curve::default()));
            }
            let ((_, curve), (at, column)) = (gathered.last_mut()?, job.column(table, item)?);
            let column = column.clone();
            job.scan(table, choice.time, |row| {
                curve.add(row.seconds(), row.cell(at).map(|cell| column.decode(cell)))
            });
        }
        let mut curves: Vec<_> = match &gathered[..] {
            [(_, all)] if is_crowd => {
                let what = if job.tables[tables[0]].task.is_some() { "tasks" } else { "nodes" };
                let labels = ["highest", "lowest", &format!("mean of {} {what}", tables.len())];
                labels.map(String::from).into_iter().zip(all.spread()).collect()
            }
            _ => gathered.into_iter().map(|(label, curve)| (label, curve.extremes())).collect(),
        };
        curves.retain(|curve| !curve.1.is_empty());
        let points = curves.iter().flat_map(|curve| &curve.1);
        let time = Axis::new(points.clone().map(|point| point.seconds));
        let value = Axis::new(points.map(|point| point.value).chain([0.0]));
        let title = printable(&format!("Step {}", job.node(tables[0]).step));
        (!curves.is_empty()).then_some(Self { title, curves, time, value })
    }
}

const TIME_LABEL: &str = "seconds since the step's start";
