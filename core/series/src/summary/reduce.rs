//! Reduces each column of a table as its kind demands.

use perfrig_sdk::{Column, Kind};

use crate::{Job, TimeRange};

#[derive(Clone, Default)]
pub(super) struct Reduction {
    /// Of differences or of a running total, if it was measured over some time.
    pub amount: Option<f64>,
    /// Whether the amount misses some of the time.
    pub is_partial: bool,
    /// A running total fell, or a difference was negative.
    pub is_impossible: bool,
    pub peak: Option<f64>,
    /// A gauge's integral over `seconds`. Each value stands for the time since the row before.
    integral: f64,
    seconds: f64,
    previous: Option<f64>,
    is_missing_now: bool,
}

impl Reduction {
    pub fn mean(&self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.integral / self.seconds)
    }

    /// `gap` is `None` in the first row.
    fn add(&mut self, kind: Kind, value: Option<f64>, gap: Option<f64>) {
        self.is_missing_now = value.is_none();
        let Some(value) = value else { return };
        let previous = self.previous.replace(value);
        let gain = match kind {
            Kind::Difference => Some(value),
            Kind::Total => {
                self.is_partial |= previous.is_none() && gap.is_some();
                previous.map(|previous| value - previous)
            }
            _ => {
                self.integral += value * gap.unwrap_or(0.0);
                self.seconds += gap.unwrap_or(0.0);
                self.peak = Some(self.peak.map_or(value, |peak| peak.max(value)));
                None
            }
        };
        // The first row's difference is 0, or belongs to the time before the range.
        if let Some(gain) = gain.filter(|_| gap.is_some()) {
            self.is_impossible |= gain < 0.0;
            *self.amount.get_or_insert(0.0) += gain;
        }
    }
}

pub(super) struct Reduced {
    pub table: usize,
    /// The times of the first and the last row.
    pub span: Option<(f64, f64)>,
    /// What it counts or leaves out.
    pub covers: String,
    /// Empty if rows were lost.
    columns: Vec<(String, Reduction)>,
}

impl Reduced {
    pub fn new(job: &mut Job, table: usize, time: TimeRange) -> Self {
        let columns: Vec<Column> = job.layout(table).columns.clone();
        let mut reductions = vec![Reduction::default(); columns.len()];
        let mut may_jump = job.may_start_falsely(table);
        let is_slurms = job.is_slurms(table);
        let mut span: Option<(f64, f64)> = None;
        let whole = job.scan(table, TimeRange::default(), |row| {
            let is_false_start = std::mem::take(&mut may_jump)
                && (0..columns.len()).all(|at| row.cell(at) == Some(0));
            let now = row.seconds();
            if is_false_start || !time.contains(now) {
                return;
            }
            let gap = span.map(|(_, last)| (now - last).max(0.0));
            span = Some(span.map_or((now, now), |(first, last)| (first, last.max(now))));
            for (at, (column, reduction)) in columns.iter().zip(&mut reductions).enumerate() {
                let value = row.cell(at).map(|cell| column.decode(cell));
                // Slurm's next row does not make up for a difference that it missed.
                reduction.is_partial |= is_slurms
                    && column.kind == Kind::Difference
                    && value.is_none()
                    && gap.is_some();
                reduction.add(column.kind, value, gap);
            }
        });
        let spans_no_time = span.is_none_or(|(first, last)| first == last);
        for reduction in &mut reductions {
            reduction.is_partial |= reduction.is_missing_now;
            reduction.amount.take_if(|amount| *amount == 0.0 && spans_no_time);
        }
        let columns = columns.into_iter().map(|column| column.name).zip(reductions);
        let covers = job.layout(table).covers.clone();
        Self { table, span, covers, columns: columns.filter(|_| whole).collect() }
    }

    pub fn is_whole(&self) -> bool {
        !self.columns.is_empty()
    }

    pub fn column(&self, name: &str) -> Option<&Reduction> {
        self.columns.iter().find(|column| column.0 == name).map(|column| &column.1)
    }

    pub fn amount(&self, name: &str) -> Option<f64> {
        self.column(name).filter(|column| !column.is_impossible)?.amount
    }
}

/// The seconds from the first row of any table to the last of any.
pub(super) fn span<'a>(tables: impl IntoIterator<Item = &'a Reduced>) -> Option<f64> {
    let spans = tables.into_iter().filter_map(|table| table.span);
    spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).map(|(first, last)| last - first)
}
