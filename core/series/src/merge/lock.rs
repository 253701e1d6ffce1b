//! Lets one merge at a time work on an output. The kernel frees the lock of one that is killed.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perfrig_experiment::draft::{directory_of, hidden_prefix};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use crate::Observer;
use crate::output::remove_stale_drafts;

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
            if path.metadata().is_ok_and(|file| file.ino() == inode) {
                remove_stale_drafts(output);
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
