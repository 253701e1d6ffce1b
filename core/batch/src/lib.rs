//! The launchers that start a program's ranks: Open MPI's and MPICH's `mpirun`, and `srun`.

mod flavour;
mod hydra;
mod launch;
mod placement;
mod rank;
pub mod slurm;
mod syntax;
mod task;

pub use flavour::is_launcher;
pub use launch::{Launch, LaunchError, Prepared};
pub use rank::RankInJob;
