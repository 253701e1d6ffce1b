//! Counting through the kernel's perf_event interface: CPU files, groups, counters and tables.

mod backend;
mod clock;
mod coretemp;
mod counter;
mod definition;
mod descriptor;
mod error;
mod formula;
#[cfg(test)]
#[path = "../../../tests/fuzz/src/group.rs"]
mod fuzz;
mod libpfm;
mod model;
mod overview;
mod pmu;
mod program;
mod refusal;
mod resolve;
pub mod results;
mod session;
pub mod tables;
mod totals;

pub use backend::{PerfBackend, Serves};
pub use counter::{Counter, Encoding, Mode, Reading};
use error::Invalid;
pub use model::Family;
pub use pmu::Pmu;
pub use program::{as_permitted, event_name, whole_program};
pub use refusal::{Need, explain_event, explain_refusal};
