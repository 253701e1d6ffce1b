//! What the commands that take LIKWID's place show.

mod cpus;
mod gpus;
mod listings;
mod notes;
pub mod power;
mod sink;
pub mod topology;

pub use cpus::{CpuResults, NO_REGION};
pub use gpus::GpuResults;
pub use listings::{Listed, Listing};
pub use sink::{Form, Sink, Written};
