use std::io;
use std::path::PathBuf;

/// A mistake in a filter.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct SyntaxError {
    pub line: usize,
    pub problem: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("{} is not a .cubex profile: {problem}", path.display())]
    NotAProfile { path: PathBuf, problem: String },
    #[error("{} is damaged: {problem}; restore it from a copy, or measure again", path.display())]
    Damaged { path: PathBuf, problem: String },
    /// The profile lacks a metric, or has it in a form that does not serve. Others can be read.
    #[error("{}: {problem}", path.display())]
    Metric { path: PathBuf, problem: String },
    #[error(
        "{} is sampled, so it has no visit counts to score or filter by; \
         build the program with 'perfrig instrument', and run it again",
        path.display()
    )]
    Sampled { path: PathBuf },
    #[error(
        "{} is the difference of two profiles, so it describes no run; \
         'perfrig profile show' and 'perfrig profile dump' read it",
        path.display()
    )]
    Difference { path: PathBuf },
    #[error("{}, {source}", path.display())]
    Filter { path: PathBuf, source: SyntaxError },
    #[error("cannot write the output: {0}")]
    Output(io::Error),
}

/// What is wrong with a file, before the file's name is added.
#[derive(Debug)]
pub(crate) enum Fault {
    Read(io::Error),
    NotAProfile(String),
    Damaged(String),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Read(error)
    }
}

impl Fault {
    pub fn in_file(self, path: impl Into<PathBuf>) -> Error {
        let path = path.into();
        match self {
            Self::Read(source) => Error::Read { path, source },
            Self::NotAProfile(problem) => Error::NotAProfile { path, problem },
            Self::Damaged(problem) => Error::Damaged { path, problem },
        }
    }
}

macro_rules! damaged {
    ($($text:tt)*) => { $crate::error::Fault::Damaged(format!($($text)*)) };
}
pub(crate) use damaged;
