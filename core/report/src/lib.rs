//! Reports of experiments, Slurm jobs and call-path profiles, and comparisons of experiments.
//! `docs/report.md` describes them.
//!
//! [`Report`] and [`Comparison`] serialise to the JSON form and display as the text.

mod calls;
mod caveat;
mod commands;
mod compare;
pub mod doctor;
mod dry_run;
mod evidence;
mod figure;
mod findings;
mod inputs;
mod page;
mod report;
mod roster;
mod script_json;
mod section;
mod series;
mod source;
mod summary;

use perfrig_settings::format;

pub use compare::{CompareError, Comparison, Input};
pub use dry_run::describe_pass;
pub use inputs::{is_profile, with_counted_calls};
pub use report::{Report, TextStyle};
pub use summary::{FileTables, Loops};
