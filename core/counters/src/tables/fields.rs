//! How numbers and names are written in a table.

use perfrig_settings::format;

use crate::results::Cell;

/// Whole numbers as they are, others with four decimals, or with an exponent if that says more.
pub fn number(value: f64) -> String {
    let fixed = format!("{value:.4}");
    if value.fract() == 0.0 && value.abs() < 2e19 {
        return format!("{:.0}", value + 0.0);
    }
    if fixed.len() < 12 && value.abs() >= 5e-5 {
        return fixed;
    }
    let scientific = format!("{value:.6e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

/// What a socket's counter adds under the socket's other CPUs is 0, as in LIKWID.
pub(super) fn shown(cell: &Cell) -> String {
    match *cell {
        Cell::Measured { value, raw: Some(raw), .. } if value == raw as f64 => raw.to_string(),
        Cell::Measured { value, raw: Some(_), coverage: Some(_) } if value > 1e4 => {
            number(value.round())
        }
        Cell::Measured { value, .. } => number(value),
        Cell::Elsewhere { .. } => "0".into(),
        Cell::Absent { .. } => "-".into(),
    }
}

/// Sum, least, most and mean of the columns that have a number.
pub(super) fn statistics(cells: &[Cell]) -> Vec<String> {
    let value =
        |cell: &Cell| cell.value().or(matches!(cell, Cell::Elsewhere { .. }).then_some(0.0));
    let values: Vec<f64> = cells.iter().filter_map(value).collect();
    let extreme = |pick: fn(f64, f64) -> f64| values.iter().copied().reduce(pick);
    let sum = extreme(|a, b| a + b);
    let all = [sum, extreme(f64::min), extreme(f64::max), sum.map(|sum| sum / values.len() as f64)];
    all.map(|figure| figure.map_or("-".into(), number)).into()
}

/// LIKWID's numbers, and its dash for none, are not text.
pub fn csv_field(cell: &str) -> String {
    if cell == "-" || cell.parse::<f64>().is_ok() { cell.into() } else { format::csv_field(cell) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_as_likwid_writes_them() {
        let written = [4414042000.0, 0.46534, 1234567.5, 1e-7, -0.0].map(number);
        assert_eq!(written, ["4414042000", "0.4653", "1.234568e+06", "1.000000e-07", "0"]);
        let raw = u64::MAX - 1;
        let exact = Cell::Measured { value: raw as f64, raw: Some(raw), coverage: None };
        assert_eq!(shown(&exact), "18446744073709551614");
    }

    #[test]
    fn text_stays_text_in_csv() {
        let fields = ["=SUM(A1)", "-", "-1.5"].map(csv_field);
        assert_eq!(fields, ["'=SUM(A1)", "-", "-1.5"]);
    }
}
