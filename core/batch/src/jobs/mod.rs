//! Job scripts for Slurm, and the list of submitted jobs. `docs/jobs.md` describes both.

mod list;
pub mod results;
pub mod script;
mod slurm;
mod state;

use std::io;
use std::path::PathBuf;

pub use list::{Job, List, Listing, Submitted};
pub use state::State;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A flag, a script or a template is wrong. The text names it, and the remedy.
    #[error("{0}")]
    Invalid(String),
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("cannot use the job list in {}: {source}; mend that, or set XDG_STATE_HOME", path.display())]
    List { path: PathBuf, source: io::Error },
    #[error("there is no {0}; use a machine that has Slurm's commands in PATH")]
    NoSlurm(&'static str),
    #[error("{program} failed: {why}")]
    Slurm { program: &'static str, why: String },
    /// It has said why on stderr.
    #[error("sbatch did not accept the job")]
    Refused,
}

impl Error {
    fn write(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Write { path: path.into(), source }
    }
}
