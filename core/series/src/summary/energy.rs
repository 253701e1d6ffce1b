//! Joules, for each step and for the job.

use std::collections::{BTreeSet, HashMap};

use perfrig_sdk::{Column, Scope};

use super::figure::{Figure, PARTIAL, share};
use super::outliers;
use super::reduce::Reduced;
use super::step::PendingStep;
use crate::{Job, TimeRange};

/// Steps that share a node record the same joules, so the job counts each moment of a node once.
#[derive(Default)]
pub(super) struct JobEnergy {
    /// For each node, the spans of Unix time that have been counted. They do not overlap.
    counted: HashMap<String, Vec<(f64, f64)>>,
    joules: Option<f64>,
    sensors: BTreeSet<&'static str>,
    is_partial: bool,
}

impl JobEnergy {
    pub fn figure(&self) -> Option<Figure> {
        let figure = Figure::new("Energy", self.joules?, "J", Scope::Node)
            .detail("while any step ran on a node");
        let figure = self.sensors.iter().fold(figure, Figure::detail);
        Some(figure.detail(if self.is_partial { PARTIAL } else { "" }))
    }
}

/// The columns that make up a node's energy. Others are parts of these, and must not be added.
struct Meter {
    columns: Vec<(usize, Column)>,
    is_counter: bool,
    caveat: &'static str,
}

impl Meter {
    fn find(columns: &[Column], reduced: &Reduced) -> Option<Self> {
        let named = |wanted: &dyn Fn(&str) -> bool| -> Vec<_> {
            columns.iter().cloned().enumerate().filter(|(_, column)| wanted(&column.name)).collect()
        };
        for name in ["Joules", "Power", "NodePower", "CurrPower"] {
            let columns = named(&|own| own.eq_ignore_ascii_case(name));
            if !columns.is_empty() {
                return Some(Self { columns, is_counter: name == "Joules", caveat: "" });
            }
        }
        let mut columns = named(&|name| name.starts_with("GPU") && name.ends_with("Power"));
        let all = columns.len();
        columns.retain(|(_, gpu)| reduced.column(&gpu.name).is_some_and(|gpu| gpu.peak.is_some()));
        let caveat = if columns.len() < all { "only some of the GPUs" } else { "GPUs only" };
        (!columns.is_empty()).then_some(Self { columns, is_counter: false, caveat })
    }

    /// A power stands for the time since the row before. `None` if nothing can be said.
    fn read(
        &self,
        job: &mut Job,
        table: usize,
        time: TimeRange,
        counted: &[(f64, f64)],
    ) -> Option<Reading> {
        let (mut reading, mut previous, mut start) = (Reading::default(), None, None);
        let mut fell = false;
        let whole = job.scan(table, time, |row| {
            let now = row.seconds() + *start.get_or_insert(row.epoch() as f64 - row.seconds());
            let cells = self.columns.iter().map(|(at, column)| Some(column.decode(row.cell(*at)?)));
            let value = cells.sum::<Option<f64>>();
            let is_first = !std::mem::replace(&mut reading.has_rows, true);
            // A counter makes up for rows that it missed, unless they are at either end.
            reading.misses_now = value.is_none() && self.is_counter;
            if reading.misses_now {
                reading.is_partial |= is_first;
                return;
            }
            let before = previous.replace((now, value.unwrap_or_default()));
            let Some((then, old)) = before else { return };
            let gap = (now - then).max(0.0);
            // A step may start with several rows of zeros, which stand for no time.
            reading.is_partial |= value.is_none() && gap > 0.0;
            let Some(value) = value else { return };
            let joules = if self.is_counter { value - old } else { value * gap };
            fell |= joules < 0.0;
            let overlap: f64 =
                counted.iter().map(|&(from, to)| (now.min(to) - then.max(from)).max(0.0)).sum();
            reading.joules += joules;
            reading.seconds += gap;
            reading.uncounted += if gap > 0.0 { joules * (1.0 - overlap / gap) } else { joules };
            reading.span = Some((reading.span.map_or(then, |span| span.0), now));
        });
        reading.is_partial |= reading.misses_now;
        (whole && !fell && reading.seconds > 0.0 && reading.joules > 0.0).then_some(reading)
    }
}

#[derive(Default)]
struct Reading {
    joules: f64,
    /// The part that no earlier step has recorded.
    uncounted: f64,
    seconds: f64,
    span: Option<(f64, f64)>,
    has_rows: bool,
    is_partial: bool,
    misses_now: bool,
}

pub(super) fn add(job: &mut Job, step: &mut PendingStep, total: &mut JobEnergy) {
    let Some(tables) = step.tables.remove("Energy") else {
        total.is_partial = true;
        return;
    };
    let (mut joules, mut watts, mut caveats) = (0.0, Vec::new(), BTreeSet::new());
    // A table that has lost rows has been reported once already.
    for reduced @ &Reduced { table, .. } in tables.iter().filter(|reduced| reduced.is_whole()) {
        let name = job.node(table).name.clone();
        let counted = total.counted.entry(name.clone()).or_default();
        let Some(meter) = Meter::find(&job.layout(table).columns, reduced) else { continue };
        let Some(reading) = meter.read(job, table, step.time, counted) else { continue };
        joules += reading.joules;
        watts.push((name, reading.joules / reading.seconds));
        caveats.extend([
            meter.caveat,
            &reduced.covers,
            if reading.is_partial { PARTIAL } else { "" },
        ]);
        total.sensors.insert(meter.caveat);
        total.is_partial |= reading.is_partial;
        *total.joules.get_or_insert(0.0) += reading.uncounted;
        if let Some(mut span) = reading.span {
            for other in std::mem::take(counted) {
                match other.0 <= span.1 && span.0 <= other.1 {
                    true => span = (span.0.min(other.0), span.1.max(other.1)),
                    false => counted.push(other),
                }
            }
            counted.push(span);
        }
    }
    total.is_partial |= watts.len() < tables.len().max(step.summary.nodes);
    if watts.is_empty() {
        let why = "it needs a sensor for a whole node or its GPUs that gave readings above 0 over some time";
        return step.summary.notes.push(format!("Energy is left out: {why}"));
    }
    let power = watts.iter().map(|(_, watts)| *watts).sum();
    for (label, value, unit) in [("Energy", joules, "J"), ("Mean power", power, "W")] {
        let figure =
            caveats.iter().fold(Figure::new(label, value, unit, Scope::Node), Figure::detail);
        step.summary.figures.push(figure.detail(share(watts.len(), step.summary.nodes, "nodes")));
    }
    step.summary.outliers.extend(outliers::find("Mean power", "W", 10.0, watts));
}
