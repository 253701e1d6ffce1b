//! Turns rows into levels and rates, each of which holds for the time since its column's last.

use perfrig_sdk::{Column, Kind};

#[derive(Clone, Copy, Default)]
struct Latest {
    /// The time and the value of the row that the next one is measured from.
    row: Option<(f64, f64)>,
    /// Differences in rows that stood for no time, as Slurm's whole seconds may.
    carried: f64,
}

/// A span of seconds, and the value that held in it.
pub type Level = ((f64, f64), f64);

pub struct Rates<'a> {
    columns: &'a [Column],
    latest: Vec<Latest>,
    levels: Vec<Option<Level>>,
}

impl<'a> Rates<'a> {
    pub fn new(columns: &'a [Column]) -> Self {
        let count = columns.len();
        Self { columns, latest: vec![Latest::default(); count], levels: vec![None; count] }
    }

    pub fn next(&mut self, now: f64, cells: &[Option<f64>]) -> &[Option<Level>] {
        for (at, column) in self.columns.iter().enumerate() {
            self.levels[at] = self.latest[at].advance(column.kind, now, cells[at]);
        }
        &self.levels
    }
}

impl Latest {
    fn advance(&mut self, kind: Kind, now: f64, value: Option<f64>) -> Option<Level> {
        let is_gauge = !matches!(kind, Kind::Difference | Kind::Total);
        let Some(value) = value else {
            // An amount makes up for the rows that it missed. A gauge has a gap there.
            if is_gauge {
                self.row = Some((now, 0.0));
            }
            return None;
        };
        // A row that stands for no time may still hold the peak. Its 0 only means "nothing yet".
        let instant = (is_gauge && value != 0.0).then_some(((now, now), value));
        let Some((then, old)) = self.row else {
            self.row = Some((now, value));
            return instant;
        };
        if now <= then {
            self.carried += value;
            return instant;
        }
        let carried =
            std::mem::replace(self, Self { row: Some((now, value)), carried: 0.0 }).carried;
        let amount = if kind == Kind::Total { value - old } else { value + carried };
        match is_gauge {
            true => Some(((then, now), value)),
            false => (amount >= 0.0).then(|| ((then, now), amount / (now - then))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn levels(kind: Kind, rows: &[(f64, Option<f64>)]) -> Vec<Level> {
        let mut latest = Latest::default();
        rows.iter().filter_map(|(now, value)| latest.advance(kind, *now, *value)).collect()
    }

    #[test]
    fn each_kind_meets_gaps_and_equal_times_in_its_own_way() {
        let rows =
            [(0.0, Some(0.0)), (2.0, Some(4.0)), (2.0, Some(6.0)), (3.0, None), (4.0, Some(8.0))];
        assert_eq!(
            levels(Kind::Gauge, &rows),
            [((0.0, 2.0), 4.0), ((2.0, 2.0), 6.0), ((3.0, 4.0), 8.0)]
        );
        assert_eq!(levels(Kind::Difference, &rows), [((0.0, 2.0), 2.0), ((2.0, 4.0), 7.0)]);
        assert_eq!(levels(Kind::Total, &rows), [((0.0, 2.0), 2.0), ((2.0, 4.0), 2.0)]);
        assert_eq!(levels(Kind::Total, &[(0.0, Some(9.0)), (1.0, Some(1.0))]), []);
    }
}
