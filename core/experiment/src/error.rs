use std::io;
use std::path::{Path, PathBuf};

use crate::{EXPERIMENT_FILE, FORMAT};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{} is not an experiment directory: it has no {EXPERIMENT_FILE}; \
         name a directory that 'perfrig run' made", .0.display()
    )]
    NotAnExperiment(PathBuf),
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("{} is damaged: {problem}; restore it from a copy, or measure again", path.display())]
    Damaged { path: PathBuf, problem: String },
    #[error(
        "{} has format {format}, and this perfrig reads format {FORMAT}; use a later perfrig",
        path.display()
    )]
    LaterFormat { path: PathBuf, format: u32 },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
}

impl Error {
    pub fn write(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Write { path: path.into(), source }
    }
}
