use std::io;
use std::path::PathBuf;

/// Hears of what does not stop the work.
pub type Warn<'a> = &'a dyn Fn(&str);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A flag, a script or a template is wrong. The text names it, and the remedy.
    #[error("{0}")]
    Invalid(String),
    #[error("{} is not an executable file; check the name, or build it first", .0.display())]
    NotExecutable(PathBuf),
    #[error("{} belongs to another job; choose another directory with -o", .0.display())]
    Taken(PathBuf),
    #[error(transparent)]
    Write(#[from] perfrig_experiment::Error),
    #[error("cannot use the job list in {}: {source}; mend that, or set XDG_STATE_HOME", path.display())]
    List { path: PathBuf, source: io::Error },
    #[error("job {0} was taken off the list")]
    Unlisted(u64),
    #[error("job {0} was not cancelled, since Slurm does not answer; try again later")]
    NotCancelled(u64),
    #[error("there is no {0}; use a machine that has Slurm's commands in PATH")]
    NoSlurm(&'static str),
    #[error("{program} failed: {why}")]
    Slurm { program: &'static str, why: String },
    /// It has said why on stderr.
    #[error("sbatch did not accept the job")]
    Refused,
}
