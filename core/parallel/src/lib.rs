//! What ranks have recorded of MPI and OpenMP, and what comes of putting that together.
//!
//! - Each rank leaves a [`Record`] of totals, and a [`log`] of calls for each thread.
//! - A [`Run`] has those of all ranks, and corrects the clocks of their nodes.
//! - [`analyse`] matches the calls. It reads the logs side by side, and keeps only what is in flight.
//! - [`write_otf2`] makes a trace of them.

mod analysis;
mod clocks;
pub mod log;
mod otf2;
pub mod record;
mod run;
mod sums;

pub use analysis::{Costs, STATES, Summary, analyse, metrics};
pub use otf2::{OTF2_FILES, write_otf2};
pub use record::Record;
pub use run::{RankFiles, Run, Stream};
pub use sums::{by_function, merge_teams};
