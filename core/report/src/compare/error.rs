use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum CompareError {
    #[error("{0} has no run that can be compared. {1}")]
    NoRun(String, String),
    #[error(
        "the experiments in {} are taken as repetitions, but {} has another command or other \
         settings than the rest; name the experiments one by one", .0, .1.display()
    )]
    Unlike(String, PathBuf),
    #[error(
        "{0} and {1} have no run with the same processes, threads and variables; compare each alone"
    )]
    NothingInCommon(String, String),
    #[error(transparent)]
    Profile(#[from] perfrig_profile::Error),
    #[error("cannot judge '{0}': {1}")]
    CannotJudge(String, String),
}
