//! What starts a program: launchers from `mpirun` to `flux run`, job scripts, and `reproduce.sh`.

#[cfg(test)]
extern crate self as perfrig_batch;

mod choice;
mod count;
mod environment;
mod flavour;
mod hydra;
pub mod jobs;
mod launch;
mod output;
mod placement;
mod rank;
pub mod reproduce;
pub mod scorep;
mod shell;
pub mod slurm;
mod subject;
mod syntax;
mod variables;

pub use flavour::{is_launcher, launcher_words};
pub use launch::{Launch, LaunchError, Prepared, Size};
pub use rank::{RankInJob, fill_in_name};
pub use subject::{Subject, outer_threads, overriding};
pub use variables::{assigned, assignment_after_env};
