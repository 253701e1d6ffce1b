//! Time series of jobs: Slurm's HDF5 layout, and what can be asked of any recorded series.
//!
//! [`mod@file`] and [`merge()`] know HDF5. All else reads a [`Job`] through source plugins.

mod align;
mod error;
mod extract;
pub mod file;
mod inputs;
mod item;
mod job;
mod listing;
mod merge;
mod names;
mod output;
mod plot;
mod raw;
mod request;
mod running;
pub mod sh5util;
mod slurm_conf;
mod slurm_table;
mod summary;
mod summary_text;
mod text;
mod writer;

pub use align::median;
pub use error::Error;
pub use extract::{EmptyTable, Level, extract};
pub use inputs::{Inputs, stored_job};
pub use item::{Peak, item};
pub use job::{Choice, HostList, Job, NumberList, Reader, Selection, TimeRange};
pub use listing::Listing;
pub use merge::{Merge, Merged, merge};
pub use names::{FileName, JobStep, Step, merged_name};
pub use output::Output;
pub use plot::{Escaper, Plot};
pub use request::{locate, merge_selected};
pub use slurm_conf::profile_directory;
pub use slurm_table::{ALL_TASK_ROWS, SlurmTable};
pub use summary::{Figure, Outlier, StepSummary, Summary, find_outliers};
pub use text::{Cell, Lines, Syntax};
pub use writer::{NodeInfo, SeriesWriter, TableWriter};

/// Hears how long work is going.
pub trait Observer {
    /// Something to know. The result is still whole.
    fn note(&self, text: &str);
    /// Something was left out of the result.
    fn skipped(&self, text: &str);
    fn progress(&self, done: u64, total: u64);
}
