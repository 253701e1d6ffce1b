use std::io;
use std::path::{Path, PathBuf};

pub(crate) use perfrig_settings::suggest;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A flag, a variable or a settings file is wrong. The text names it, and the remedy.
    #[error("{0}")]
    Usage(String),
    #[error(
        "cannot write to {}: {source}; choose another directory with -o", path.display()
    )]
    Unwritable { path: PathBuf, source: io::Error },
    #[error(
        "{} already holds '{name}', and perfrig overwrites nothing; {remedy}",
        path.display()
    )]
    Occupied { path: PathBuf, name: &'static str, remedy: &'static str },
    #[error(
        "cannot run '{}': {source}; {}",
        perfrig_experiment::privacy::mask_script(program),
        remedy_for_exec(source)
    )]
    CannotStart { program: String, source: io::Error },
    #[error(
        "{launcher} started no rank that could be measured ({exit}); see its messages above, and \
         check that all nodes share the directory"
    )]
    NoRanks { launcher: String, exit: perfrig_sdk::Exit },
    #[error("cannot use {}: {source}; choose a directory that all nodes share with -o", path.display())]
    Unshared { path: PathBuf, source: io::Error },
    #[error(
        "its launcher has not told it its rank; see the manual for the launchers that perfrig knows"
    )]
    NoRank,
    #[error("strategy '{name}' cannot measure: {why}")]
    Refused { name: String, why: String },
    #[error(
        "standard input is a pipe that has been read, so another pass would measure a different \
         run; redirect it from a file, or from /dev/null"
    )]
    InputUsedUp,
    #[error("signal {0} arrived before the program started")]
    Interrupted(u8),
    #[error("ulimit {flags} leaves no room to measure; raise it by {missing} or more")]
    LowLimit { flags: &'static str, missing: u64 },
    #[error("cannot {action}: {source}")]
    System { action: &'static str, source: io::Error },
    #[error(
        "{} holds no measurements: the program had not started when perfrig last wrote there",
        .0.display()
    )]
    NothingRecorded(PathBuf),
    #[error(transparent)]
    Experiment(#[from] perfrig_experiment::Error),
}

impl Error {
    /// The status in place of 0, when the program has run and some of its results are not there.
    pub const INCOMPLETE: u8 = 125;

    /// Whether perfrig lacks memory, processes or descriptors. The program may well need fewer.
    pub fn is_shortage(&self) -> bool {
        let source = match self {
            Self::LowLimit { .. } => return true,
            Self::System { source, .. } | Self::Unwritable { source, .. } => source,
            _ => return false,
        };
        matches!(source.raw_os_error(), Some(libc::EAGAIN | libc::ENOMEM | libc::EMFILE))
    }

    /// The status for a command that measures. It follows `env` and `timeout`, so that it is
    /// seldom taken for the program's.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Usage(_) => 2,
            Self::CannotStart { source, .. } if source.kind() == io::ErrorKind::NotFound => 127,
            Self::CannotStart { .. } => 126,
            Self::Interrupted(signal) => 128 + signal,
            Self::NoRanks { exit, .. } if exit.status() != 0 => exit.status(),
            _ => 125,
        }
    }

    pub(crate) fn occupied(path: &Path, name: &'static str) -> Self {
        let remedy = match perfrig_batch::slurm::this_job().and_then(|job| job.array_task) {
            Some(_) => "leave out -o, or put $SLURM_ARRAY_TASK_ID in the name",
            None => "choose another directory with -o",
        };
        Self::Occupied { path: path.into(), name, remedy }
    }

    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::System { action, source }
    }
}

fn remedy_for_exec(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::NotFound => {
            "check the name and PATH (write ./NAME for a file here), and a script's #! line"
        }
        _ => "check that it is an executable file (chmod +x)",
    }
}
