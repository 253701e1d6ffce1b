//! Keeps what exists only in memory, when the journal directory has no room for it.
//!
//! The file goes to another file system, and a link takes its place, so its readers need not know.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use perfrig_experiment::{
    Durability, EXPERIMENT_FILE, Error, Experiment, replace_file, write_file,
};
use perfrig_machine::user_directory;

use crate::directory::{Directory, release_reserve};
use crate::format::rest_file;
use crate::this_node;

const PREFIX: &str = "perfrig-kept-";

/// The home directory comes first, since other nodes and later jobs can see it.
fn places() -> impl Iterator<Item = PathBuf> {
    let home = user_directory("XDG_STATE_HOME", ".local/state");
    home.into_iter().chain([std::env::temp_dir(), "/var/tmp".into(), "/tmp".into()])
}

/// Writes a file of the journal directory: there, or into the reserve, or else elsewhere.
pub fn save_anywhere(path: &Path, fill: impl Fn(File) -> io::Result<()>) -> Result<(), Error> {
    let here = || {
        path.parent().map(fs::create_dir_all);
        replace_file(path, Durability::Cached, |draft| fill(File::create(draft)?))
    };
    let Err(error) = here().or_else(|_| {
        release_reserve(path);
        here()
    }) else {
        return Ok(());
    };
    let kept = places().find_map(|place| keep(&place, path, &fill).ok()).ok_or(error)?;
    let draft = path.with_extension("link");
    symlink(&kept, &draft).and_then(|()| fs::rename(&draft, path)).map_err(|why| {
        let source = io::Error::other(format!("{why}; a copy is {}", kept.display()));
        Error::Write { path: path.into(), source }
    })
}

fn keep(place: &Path, path: &Path, fill: impl Fn(File) -> io::Result<()>) -> io::Result<PathBuf> {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    let name = path.file_name().unwrap_or_default().display();
    let name = format!("{PREFIX}{}-{time:x}-{name}", this_node().name);
    let kept = std::path::absolute(place.join(name))?;
    fs::create_dir_all(place)?;
    let file = File::options().write(true).create_new(true).mode(0o600).open(&kept)?;
    // A quota on NFS shows only when the file is synced.
    let written = file.try_clone().and_then(fill).and_then(|()| file.sync_all());
    written.inspect_err(|_| _ = fs::remove_file(&kept)).map(|()| kept)
}

/// Fails if a journal's last rows were kept where this process cannot read them, as on another
/// node. The series would end early for good, since the journals go once it is written.
pub(super) fn check_rest(journal: &Path) -> io::Result<()> {
    let link = rest_file(journal);
    let (Ok(kept), Err(why)) = (link.read_link(), File::open(&link)) else { return Ok(()) };
    Err(io::Error::other(format!(
        "the last rows are in {}: {why}; if such files are lost, remove {}",
        kept.display(),
        link.with_file_name("*.rest").display()
    )))
}

impl Directory {
    /// For ranks that must go ahead although the record found no room. Without it, nothing that
    /// they keep could be completed.
    pub fn keep_record(&self, experiment: &Experiment) -> Result<(), Error> {
        let fill = |file| Ok(serde_json::to_writer(file, experiment)?);
        save_anywhere(&self.journals().join(EXPERIMENT_FILE), fill)
    }

    /// Puts that record in its place, unless one is there.
    pub(super) fn restore_record(&self) -> Result<(), Error> {
        let (kept, path) = (self.journals().join(EXPERIMENT_FILE), self.path.join(EXPERIMENT_FILE));
        if path.exists() || kept.symlink_metadata().is_err() {
            return Ok(());
        }
        let record = fs::read(&kept).map_err(|source| Error::Read { path: kept, source })?;
        write_file(&path, &record, 0o666, Durability::Cached)
    }

    /// The files that its journal directory has elsewhere.
    pub fn kept_elsewhere(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.journals()).into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let is_own = |target: &PathBuf| {
            target.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
        };
        links.filter_map(|link| fs::read_link(link.path()).ok()).filter(is_own).collect()
    }

    /// Says where they are, if there are any.
    pub fn name_kept_files(&self) -> Option<String> {
        let kept = self.kept_elsewhere();
        let more = match kept.len() {
            0 | 1 => String::new(),
            count => format!(" and {} more like it", count - 1),
        };
        Some(format!(
            "what found no room is kept in {}{more}; make room, and 'perfrig report {}' takes it \
             from there",
            kept.first()?.display(),
            self.shown.display()
        ))
    }
}
