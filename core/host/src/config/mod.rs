//! What the user and the site have set.

mod file;
mod jobs;
mod options;

use std::path::PathBuf;

pub use file::Defaults;
pub use jobs::JobDefaults;
pub use options::{Assignment, resolve_options};
pub use perfrig_settings::{INTERVALS, parse_interval};

/// perfrig's directory under one of the XDG base directories.
pub fn user_directory(variable: &str, in_home: &str) -> Option<PathBuf> {
    // A relative one would depend on the current directory.
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let base = absolute(variable).or_else(|| Some(absolute("HOME")?.join(in_home)))?;
    Some(base.join("perfrig"))
}

/// The directory that holds `bin/perfrig`.
pub(crate) fn prefix() -> Option<PathBuf> {
    let executable = std::env::current_exe().ok()?;
    // Outside a `bin`, the directory above may be anybody's.
    Some(executable.parent().filter(|it| it.ends_with("bin"))?.parent()?.into())
}
