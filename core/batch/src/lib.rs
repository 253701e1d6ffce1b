//! The launchers that start a program's ranks, from `mpirun` and `srun` to `flux run`.

#[cfg(test)]
extern crate self as perfrig_batch;

mod count;
mod flavour;
mod hydra;
pub mod jobs;
mod launch;
mod placement;
mod rank;
pub mod slurm;
mod syntax;
mod task;
mod variables;

pub use flavour::{is_launcher, launcher_words};
pub use launch::{Launch, LaunchError, Prepared};
pub use rank::RankInJob;
pub use variables::{assigned, assignment_after_env};
