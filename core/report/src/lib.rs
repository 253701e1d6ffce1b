//! Reports of experiments, Slurm jobs and call-path profiles, and comparisons of experiments.
//! `docs/report.md` describes them.
//!
//! [`Report`] and [`Comparison`] serialise to the JSON form and display as the text.

mod calls;
mod commands;
mod compare;
mod evidence;
mod findings;
mod page;
mod report;
mod section;
mod series;
mod summary;

use perfrig_settings::format;

pub use compare::{CompareError, Comparison, Input};
pub use report::Report;
