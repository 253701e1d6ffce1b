//! Reduces a time series to a few numbers, one row at a time.

use perfrig_sdk::wire::Row;
use perfrig_sdk::{Kind, Scope, Table};
use serde::{Deserialize, Serialize};

/// One table of `series.h5`, in short.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeriesTotals {
    pub name: String,
    pub scope: Scope,
    pub covers: String,
    pub rows: u64,
    /// In the order of the bits of the `Measured` column.
    pub columns: Vec<ColumnTotals>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnTotals {
    pub name: String,
    pub kind: Kind,
    pub scope: Scope,
    pub unit: String,
    /// The amount over the pass, or a gauge's mean over time. `None` if it was not measured.
    pub value: Option<f64>,
    /// A gauge's highest value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak: Option<f64>,
    /// Where the values stop before the program's end, the time of the last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<f64>,
}

#[derive(Clone, Default)]
struct Running {
    /// An amount, or a gauge's integral over `weight` seconds.
    sum: f64,
    weight: f64,
    peak: Option<f64>,
    /// The times of the first and the latest value.
    span: Option<(f64, f64)>,
}

/// Its size does not depend on the number of rows.
#[derive(Clone)]
pub struct Totals {
    table: Table,
    columns: Vec<Running>,
    rows: u64,
    time: f64,
    ended: bool,
}

impl Totals {
    pub fn new(table: Table) -> Self {
        let columns = vec![Running::default(); table.columns.len()];
        Self { table, columns, rows: 0, time: 0.0, ended: false }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// `last` marks the row that was taken after the program's end.
    pub fn add(&mut self, time: f64, row: &Row, last: bool) {
        let seconds = time - self.time;
        (self.time, self.ended) = (time, last);
        self.rows += 1;
        for (position, running) in self.columns.iter_mut().enumerate() {
            let column = &self.table.columns[position];
            let Some(value) = row.cell(position).map(|cell| column.decode(cell)) else { continue };
            running.span = Some((running.span.map_or(time, |span| span.0), time));
            match column.kind {
                Kind::Difference => running.sum += value,
                Kind::Total => running.sum = value,
                _ => {
                    running.sum += value * seconds;
                    running.weight += seconds;
                    running.peak = Some(running.peak.map_or(value, |peak| peak.max(value)));
                }
            }
        }
    }

    /// `None` if nothing was measured.
    pub fn summary(&self) -> Option<SeriesTotals> {
        let columns = self.table.columns.iter().zip(&self.columns).map(|(column, running)| {
            let is_amount = column.kind != Kind::Gauge;
            let (first, latest) = running.span.unwrap_or_default();
            let value = match column.kind {
                Kind::Difference => (latest > 0.0).then_some(running.sum),
                // A total whose first row is missing would leave out the start without saying so.
                Kind::Total => (latest > 0.0 && first == 0.0).then_some(running.sum),
                _ => (running.weight > 0.0).then(|| running.sum / running.weight),
            }
            .filter(|value| value.is_finite());
            let cut_short = !self.ended || (is_amount && latest < self.time);
            ColumnTotals {
                name: column.name.clone(),
                kind: column.kind,
                scope: column.scope.unwrap_or(self.table.scope),
                unit: column.unit.clone(),
                value,
                peak: value.and(running.peak),
                until: value.and(cut_short.then_some(latest)),
            }
        });
        let columns: Vec<_> = columns.collect();
        let Table { name, scope, covers, .. } = self.table.clone();
        let measured = columns.iter().any(|column| column.value.is_some());
        measured.then_some(SeriesTotals { name, scope, covers, rows: self.rows, columns })
    }
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::Column;

    use super::*;

    /// Puts each value into a gauge, a difference and a total.
    fn summary(rows: &[(f64, Option<u64>)], ended: bool) -> Option<SeriesTotals> {
        let kinds = [Column::gauge, Column::difference, Column::total];
        let columns = kinds.into_iter().map(|column| column("C", "", "").integer());
        let mut totals = Totals::new(columns.fold(Table::new("T", Scope::Node), Table::column));
        for (position, (time, value)) in rows.iter().enumerate() {
            let row = Row { measured: value.map_or(0, |_| 7), cells: vec![value.unwrap_or(0); 3] };
            totals.add(*time, &row, ended && position + 1 == rows.len());
        }
        totals.summary()
    }

    fn values(series: &SeriesTotals) -> Vec<(Option<f64>, Option<f64>)> {
        series.columns.iter().map(|column| (column.value, column.until)).collect()
    }

    #[test]
    fn each_kind_is_reduced_in_its_own_way() {
        let series = summary(&[(0.0, Some(0)), (3.0, Some(10)), (4.0, Some(30))], true).unwrap();
        assert_eq!(values(&series), [(Some(15.0), None), (Some(40.0), None), (Some(30.0), None)]);
        assert_eq!(series.columns[0].peak, Some(30.0));
    }

    #[test]
    fn amounts_that_stop_early_say_when() {
        let rows = [(0.0, Some(0)), (1.0, Some(5)), (2.0, None)];
        let early = (Some(5.0), Some(1.0));
        assert_eq!(values(&summary(&rows, true).unwrap()), [(Some(5.0), None), early, early]);
        assert_eq!(values(&summary(&rows[..2], false).unwrap()), [early; 3]);
    }

    #[test]
    fn a_first_row_alone_measures_nothing() {
        assert!(summary(&[(0.0, Some(0)), (1.0, None)], true).is_none());
    }

    #[test]
    fn a_total_without_its_start_is_absent() {
        let series = summary(&[(0.0, None), (1.0, Some(0)), (2.0, Some(4))], true).unwrap();
        assert_eq!(series.columns[2].value, None);
    }
}
