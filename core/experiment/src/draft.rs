//! Files that appear whole, by rename, or not at all.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::privacy::{Limit, take_over};
use crate::{EXPERIMENT_FILE, Error, PASSES_DIRECTORY};

pub const SUFFIX: &str = ".draft";

/// Whether a file must be on the disk before it gets its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Synced,
    Cached,
}

pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// How the names of a file's drafts begin.
pub fn hidden_prefix(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!(".{}.", name.chars().take(56).collect::<String>())
}

/// Its name is random, since writers on two machines may have one process id.
fn create_beside(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    // tempfile's own errors would name a file that the user has never heard of.
    let create = |draft: &Path| {
        OpenOptions::new().read(true).write(true).create_new(true).mode(mode).open(draft)
    };
    let prefix = hidden_prefix(path);
    tempfile::Builder::new().prefix(&prefix).suffix(SUFFIX).make_in(directory_of(path), create)
}

/// An empty file that is to take the place of `path`, and is removed when dropped. It has the owner
/// and mode of the file that is there, within `limit`.
pub fn draft_for(path: &Path, limit: Limit) -> io::Result<NamedTempFile> {
    let old = path.metadata().ok();
    let draft = create_beside(path, if old.is_some() { 0o600 } else { limit.apply(0o666) })?;
    old.inspect(|old| take_over(draft.as_file(), path, old, limit));
    Ok(draft)
}

/// No file of an experiment is more open than its record, whatever the umask of a later `report`.
fn limit_for(path: &Path) -> Limit {
    let directory = path.parent().unwrap_or(path);
    let above = directory.parent().unwrap_or(directory);
    let is_profile =
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"profile"));
    let top = match above.parent() {
        _ if directory.ends_with("journal") && is_profile => above,
        // The rest stays there, and thousands of ranks would each ask the file system.
        _ if directory.ends_with("journal") => return Limit::NONE,
        Some(top) if above.ends_with(PASSES_DIRECTORY) => top,
        _ => directory,
    };
    Limit::of([top.join(EXPERIMENT_FILE)], directory)
}

/// As [`replace_file`]. The draft is never more open than `mode`, nor than the file that it replaces.
pub fn replace_within(
    path: &Path,
    mode: u32,
    durability: Durability,
    fill: impl FnOnce(&NamedTempFile) -> io::Result<()>,
) -> Result<(), Error> {
    let old = path.metadata().ok().filter(|found| found.is_file());
    let first_mode = if old.is_some() { 0o600 } else { limit_for(path).apply(mode) };
    let draft = create_beside(path, first_mode).map_err(Error::write(path))?;
    let written = fill(&draft).and_then(|()| {
        // Not before, since the old mode may forbid writing.
        old.inspect(|old| take_over(draft.as_file(), path, old, Limit::of_mode(mode)));
        if durability == Durability::Synced { draft.as_file().sync_all() } else { Ok(()) }
    });
    // A library that failed to close it would keep the space in use.
    let written = written.inspect_err(|_| _ = draft.as_file().set_len(0));
    written.and_then(|()| Ok(draft.persist(path).map(drop)?)).map_err(Error::write(path))
}

/// Has `fill` write to an empty draft, which then takes the place of `path`.
pub fn replace_file(
    path: &Path,
    durability: Durability,
    fill: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<(), Error> {
    replace_within(path, 0o666, durability, |draft| fill(draft.path()))
}

/// Writes `content` in place of `path`. The umask applies to `mode`.
pub fn write_file(
    path: &Path,
    content: &[u8],
    mode: u32,
    durability: Durability,
) -> Result<(), Error> {
    replace_within(path, mode, durability, |draft| draft.as_file().write_all(content))
}

/// Writes a file that takes no other's place.
pub fn write_new(path: &Path, text: &str, mode: u32) -> Result<(), Error> {
    let write = |draft: NamedTempFile| {
        draft.as_file().write_all(text.as_bytes())?;
        Ok(draft.persist_noclobber(path).map(drop)?)
    };
    create_beside(path, mode).and_then(write).map_err(Error::write(path))
}

/// Puts a copy of `source` in place of `path`, with no wider a mode.
pub fn copy_file(source: &Path, path: &Path) -> Result<(), Error> {
    let mode = source.metadata().map_or(0o600, |found| found.mode() & 0o777 | 0o200);
    replace_within(path, mode, Durability::Synced, |draft| {
        io::copy(&mut File::open(source)?, &mut draft.as_file()).map(drop)
    })
}
