//! Where the user's and the installation's files are.

use std::path::PathBuf;

/// perfrig's directory under one of the XDG base directories.
pub fn user_directory(variable: &str, in_home: &str) -> Option<PathBuf> {
    // A relative one would depend on the current directory.
    let absolute =
        |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = absolute(variable).or_else(|| Some(absolute("HOME")?.join(in_home)))?;
    Some(base.join("perfrig"))
}

/// The directory that holds `bin/perfrig`.
pub fn prefix() -> Option<PathBuf> {
    let executable = std::env::current_exe().ok()?;
    // Outside a `bin`, the directory above may be anybody's.
    Some(executable.parent().filter(|directory| directory.ends_with("bin"))?.parent()?.into())
}
