//! Lets one merge at a time work on an output. The kernel frees the lock of one that is killed.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use crate::Observer;
use crate::output::{DRAFT_SUFFIX, directory_of, hidden_prefix};

pub(super) struct Lock {
    path: PathBuf,
    /// `None` if the file system has no locks.
    file: Option<File>,
}

impl Lock {
    pub fn take(output: &Path, observer: &dyn Observer) -> io::Result<Self> {
        let prefix = hidden_prefix(output);
        let path = directory_of(output).join(format!("{prefix}lock"));
        loop {
            let file = OpenOptions::new().append(true).create(true).open(&path)?;
            let mut locked = flock(&file, FlockOperation::NonBlockingLockExclusive);
            if locked == Err(Errno::WOULDBLOCK) {
                observer.note(&format!("waiting for another merge into {}", output.display()));
                locked = rustix::io::retry_on_intr(|| flock(&file, FlockOperation::LockExclusive));
            }
            if locked.is_err() {
                return Ok(Self { path, file: None });
            }
            // The previous holder removes the file, and a lock on a removed file guards nothing.
            let inode = file.metadata()?.ino();
            if path.metadata().is_ok_and(|it| it.ino() == inode) {
                remove_drafts(directory_of(output), &prefix);
                return Ok(Self { path, file: Some(file) });
            }
        }
    }

    pub fn is_held(&self) -> bool {
        self.file.is_some()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Those of merges that were killed.
fn remove_drafts(directory: &Path, prefix: &str) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let random =
            name.to_str().and_then(|it| it.strip_prefix(prefix)?.strip_suffix(DRAFT_SUFFIX));
        if random.is_some_and(|it| it.len() == 6 && !it.contains('.')) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
