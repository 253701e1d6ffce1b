//! Counting through the kernel's perf_event interface, for backends and sources.

mod counter;
mod pmu;
mod refusal;

pub use counter::{Counter, Encoding, Mode, Reading};
pub use pmu::Pmu;
pub use refusal::{Need, explain_refusal};
