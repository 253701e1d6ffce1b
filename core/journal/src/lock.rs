//! Lets one process at a time complete an experiment, since it ends by removing what it reads.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perfrig_experiment::Owner;

use super::writers::{is_recent, is_running};
use super::{Directory, this_process};

const PAUSE: Duration = Duration::from_millis(200);

/// A link whose text says who holds it. It needs no locks from the file system.
pub struct CompletionLock(PathBuf);

impl CompletionLock {
    /// Waits for whoever has it. `None` if the journals are gone or no link can be made there.
    pub fn take(directory: &Directory) -> Option<Self> {
        let holder = serde_json::to_string(&this_process()?).ok()?;
        let mut number = 1;
        loop {
            let path = directory.journals().join(format!("turn-{number}"));
            match symlink(&holder, &path) {
                Ok(()) => return Some(Self(path)),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return None,
                // Removing it could remove a successor's.
                Err(_) if is_abandoned(&path) => number += 1,
                Err(_) => std::thread::sleep(PAUSE),
            }
        }
    }
}

fn is_abandoned(path: &Path) -> bool {
    let Ok(link) = path.symlink_metadata() else { return false };
    let holder = || serde_json::from_str::<Owner>(fs::read_link(path).ok()?.to_str()?).ok();
    let runs = holder().and_then(|owner| is_running(&owner));
    !runs.unwrap_or_else(|| link.modified().is_ok_and(is_recent))
}

impl Drop for CompletionLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
