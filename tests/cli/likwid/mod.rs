//! `counters`, `topology`, `pin` and `power`: what takes LIKWID's place.

mod command;
mod crowded;
pub mod encodings;
mod groups;
mod machines;
pub mod markers;
mod memory;
mod missed;
mod registers;
mod simulated;
mod unwritten;

use serde_json::Value;

use crate::support::*;

/// The cells of an event or a metric in one section of the JSON results.
#[track_caller]
pub fn cells<'a>(section: &'a Value, name: &str) -> &'a [Value] {
    let rows = ["events", "metrics"].map(|kind| section[kind].as_array());
    let row = rows.into_iter().flatten().flatten().find(|row| row["name"] == name);
    row.unwrap_or_else(|| panic!("no {name} in {section}"))["cells"].as_array().unwrap()
}

#[track_caller]
pub fn total(section: &Value, name: &str) -> f64 {
    cells(section, name).iter().map(value).sum()
}
