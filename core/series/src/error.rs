use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request does not fit the files. The text names the remedy.
    #[error("{0}")]
    Usage(String),
    /// The work cannot be done, or not safely. The text names the remedy.
    #[error("{0}")]
    Refused(String),
    #[error("cannot read {}: {why}", path.display())]
    Read { path: PathBuf, why: String },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
}

impl Error {
    pub(crate) fn read(path: &Path, why: impl std::fmt::Display) -> Self {
        Self::Read { path: path.into(), why: why.to_string() }
    }

    pub(crate) fn write(path: &Path, source: io::Error) -> Self {
        Self::Write { path: path.into(), source }
    }
}

/// `a, b, c and 7 more`.
pub(crate) fn few<T: std::fmt::Display>(all: impl IntoIterator<Item = T>) -> String {
    let mut all = all.into_iter();
    let shown: Vec<_> = all.by_ref().take(16).map(|item| item.to_string()).collect();
    match all.count() {
        0 if shown.is_empty() => "none".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
