//! The kinds of row.

use serde::Serialize;

pub const RESOURCES: [&str; 6] =
    ["Wall time", "CPU time", "Energy", "Peak memory", "Read", "Written"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    Resources,
    Counters,
    Other,
    Functions,
}
