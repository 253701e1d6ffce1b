use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot write to {}: {source}; choose another directory with -o", path.display()
    )]
    Unwritable { path: PathBuf, source: io::Error },
    #[error(
        "{} already holds '{name}', and perfrig overwrites nothing; {remedy}",
        path.display()
    )]
    Occupied { path: PathBuf, name: &'static str, remedy: &'static str },
    #[error("cannot use {}: {source}; choose a directory that all nodes share with -o", path.display())]
    Unshared { path: PathBuf, source: io::Error },
    #[error(
        "{} holds no measurements: the program had not started when perfrig last wrote there",
        .0.display()
    )]
    NothingRecorded(PathBuf),
    #[error(transparent)]
    Experiment(#[from] perfrig_experiment::Error),
}

impl Error {
    pub(crate) fn occupied(path: &Path, name: &'static str) -> Self {
        let remedy = match perfrig_batch::slurm::this_job().and_then(|job| job.array_task) {
            Some(_) => "leave out -o, or put $SLURM_ARRAY_TASK_ID in the name",
            None => "choose another directory with -o",
        };
        Self::Occupied { path: path.into(), name, remedy }
    }
}
