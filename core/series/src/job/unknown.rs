//! The values with which Slurm's files say "unknown".
//!
//! Slurm starts its accounts at 2^64-1 and marks failed sensors with 2^32-2. Both reach the file
//! scaled, subtracted or added up, as do differences that wrap below zero. So each column has a
//! limit that no measurement reaches.

use perfrig_sdk::wire::recorded::ROW_HEAD;
use perfrig_sdk::{Column, Kind, Table};

/// `NO_VAL` and `INFINITE`.
const MARKS: [f64; 2] = [4_294_967_294.0, 4_294_967_295.0];
/// Below 2^64 bytes in KiB, and above every address space.
const MOST_COUNT: f64 = 9e15;
/// Below 2^64 bytes in MiB.
const MOST_MEBIBYTES: f64 = 1e12;
/// Below the marks of 16 bits.
const MOST_WATTS: f64 = 65_000.0;

/// Where a cell that looks like a value stands for none.
#[derive(Clone, Copy, PartialEq)]
enum Blank {
    Nowhere,
    /// A sensor that cannot be read gives 0.
    Zero,
    /// A rate is 0 in a row that stands for no time.
    ZeroInNoTime,
    /// Slurm leaves the cell as it found the memory.
    FirstRow,
}

struct Rule {
    position: usize,
    column: Column,
    limit: f64,
    blank: Blank,
}

/// Which cells of a row are taken as not measured.
#[derive(Clone, Copy)]
pub(super) struct Hide {
    pub is_slurms: bool,
    pub impossible: bool,
    pub blanks: bool,
}

/// For one layout. Empty if it is none of Slurm's series.
pub(super) struct Rules(Vec<Rule>);

fn limit_and_blank(series: &str, column: &str) -> Option<(f64, Blank)> {
    Some(match (series, column) {
        ("Tasks", "CPUFrequency") => (2e7, Blank::Zero),
        ("Tasks", "CPUTime") => (1e12, Blank::Nowhere),
        ("Tasks", "CPUUtilization") => (1e7, Blank::ZeroInNoTime),
        ("Tasks", "GPUUtilization") => (65_000.0, Blank::ZeroInNoTime),
        ("Tasks", "GPUMemMB") => (2e7, Blank::FirstRow),
        ("Energy", "Energy") => (2e9, Blank::Nowhere),
        ("Energy", _) if column.ends_with("Power") => (MOST_WATTS, Blank::Zero),
        ("Tasks" | "Energy" | "Network" | "Filesystem", _) => {
            (if column.ends_with("MB") { MOST_MEBIBYTES } else { MOST_COUNT }, Blank::Nowhere)
        }
        _ => return None,
    })
}

impl Rules {
    pub fn new(layout: &Table) -> Self {
        let rule = |(position, column): (usize, &Column)| {
            let (limit, blank) = limit_and_blank(&layout.name, &column.name)?;
            Some(Rule { position, column: column.clone(), limit, blank })
        };
        Self(layout.columns.iter().enumerate().filter_map(rule).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Clears the row's bits of such cells. `previous` has the seconds of the row before.
    pub fn apply(&self, hide: Hide, row: &mut [u64], previous: Option<f64>) {
        let has_no_time = previous.is_none_or(|previous| previous == f64::from_bits(row[0]));
        for Rule { position, column, limit, blank } in &self.0 {
            let value = column.decode(row[ROW_HEAD + position]);
            // A negative amount stays, since it spoils the sum of the others too.
            let is_impossible = value >= *limit
                || MARKS.contains(&value)
                || (value < 0.0 && (column.kind == Kind::Gauge || value <= -limit));
            let is_blank = match blank {
                Blank::Nowhere => false,
                Blank::Zero => hide.is_slurms && value == 0.0,
                Blank::ZeroInNoTime => has_no_time && value == 0.0,
                Blank::FirstRow => hide.is_slurms && previous.is_none(),
            };
            if (hide.impossible && is_impossible) || (hide.blanks && is_blank) {
                row[2] &= !(1 << position);
            }
        }
    }
}

/// A sensor that was last read before the step began gets a negative time, stored unsigned.
pub(super) fn is_before_step(seconds: f64) -> bool {
    seconds >= MARKS[0]
}
