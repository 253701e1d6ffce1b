//! A heat map's cells, at one character each.

use serde::Serialize;

use super::brief;

/// The characters from `#` to `{`, whose position is the value. A space means not measured.
const FIRST: u8 = b'#';
const STEPS: f64 = 88.0;

#[derive(Debug, Serialize)]
pub struct Shades {
    /// The value of the last character.
    top: f32,
    rows: Vec<String>,
}

impl Shades {
    pub fn new(rows: &[Vec<Option<f64>>]) -> Self {
        let top = rows.iter().flatten().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
        let shade = |cell: &Option<f64>| {
            cell.map_or(' ', |value| char::from(FIRST + (STEPS * value / top).round() as u8))
        };
        // These two would take several bytes in the page, so they trade places with spare ones.
        let cheap = |shade| match shade {
            '<' => '|',
            '\\' => '}',
            other => other,
        };
        let rows = rows.iter().map(|row| row.iter().map(shade).map(cheap).collect()).collect();
        Self { top: brief(top), rows }
    }
}
