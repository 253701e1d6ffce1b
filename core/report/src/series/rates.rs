//! Turns rows into levels and rates. A rate holds for the time before its row. A level, such as the
//! memory in use, is known only from its row on.

use perfrig_sdk::{Column, Kind};

#[derive(Clone, Copy, Default)]
struct Latest {
    /// The time and the value of the row that the next one is measured from.
    row: Option<(f64, f64)>,
    /// Differences in rows that stood for no time, as Slurm's whole seconds may.
    carried: f64,
    /// Whether a total has fallen, or an amount was negative.
    has_fallen: bool,
    has_rows: bool,
}

/// A span of seconds, and the value that held in it.
pub type Level = ((f64, f64), f64);

/// Whether its values are of one moment. Other gauges, such as a power, are means since the last row.
pub fn is_level(column: &Column) -> bool {
    column.kind == Kind::Gauge && ["", "B", "KiB", "MiB", "°C"].contains(&column.unit.as_str())
}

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
            self.levels[at] = match is_level(column) {
                true => self.latest[at].hold(now, cells[at]),
                false => self.latest[at].advance(column.kind, now, cells[at]),
            };
        }
        &self.levels
    }

    /// The levels of the last row, which stand for no time.
    pub fn finish(&mut self) -> &[Option<Level>] {
        for (at, column) in self.columns.iter().enumerate() {
            let row = self.latest[at].row.filter(|(_, value)| is_level(column) && *value != 0.0);
            self.levels[at] = row.map(|(then, value)| ((then, then), value));
        }
        &self.levels
    }

    pub fn has_fallen(&self, column: usize) -> bool {
        self.latest[column].has_fallen
    }
}

impl Latest {
    /// Gives the level of the row before. A 0 in the first row only means "nothing yet".
    fn hold(&mut self, now: f64, value: Option<f64>) -> Option<Level> {
        let value = value.filter(|value| *value != 0.0 || self.has_rows);
        self.has_rows = true;
        let (then, old) = std::mem::replace(&mut self.row, value.map(|value| (now, value)))?;
        Some(((then, now.max(then)), old)).filter(|_| now > then || old != 0.0)
    }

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
        self.row = Some((now, value));
        let carried = std::mem::take(&mut self.carried);
        let amount = if kind == Kind::Total { value - old } else { value + carried };
        self.has_fallen |= !is_gauge && amount < 0.0;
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
    fn memory_shows_from_its_row_on() {
        let columns = [Column::gauge("RSS", "KiB", "")];
        let mut rates = Rates::new(&columns);
        let rows = [(0.0, 0.0), (3.0, 1.5), (4.0, 40.0), (5.0, 2.0)];
        let mut levels =
            Vec::from_iter(rows.map(|(now, value)| rates.next(now, &[Some(value)])[0]));
        levels.push(rates.finish()[0]);
        let expected = [((3.0, 4.0), 1.5), ((4.0, 5.0), 40.0), ((5.0, 5.0), 2.0)];
        assert_eq!(Vec::from_iter(levels.into_iter().flatten()), expected);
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
