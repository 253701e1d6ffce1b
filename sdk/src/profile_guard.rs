use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::{OsText, Result};

/// Lets a profile outlive a kill of the rank's process group, if its data is in a file or in shared
/// memory. Launchers kill so, some without warning, as soon as another rank fails.
#[derive(Debug)]
pub struct Guard {
    pub(crate) command: Vec<OsText>,
    /// While this file exists, perfrig waits for the profile.
    pub(crate) promise: PathBuf,
    pub(crate) process: Option<Child>,
}

impl Guard {
    /// Starts a process that calls [`crate::Profiler::rescue`] with `file` if this one is killed before
    /// the guard is dropped.
    pub fn watch(&mut self, file: File) -> Result<()> {
        let Some((program, arguments)) = self.command.split_first() else { return Ok(()) };
        let mut command = Command::new(program.as_os_str());
        command.args(arguments.iter().map(OsText::as_os_str)).env_remove("LD_PRELOAD");
        command.stdin(Stdio::piped()).stdout(file).stderr(Stdio::null());
        self.process = Some(command.process_group(0).spawn()?);
        // On a full disk, nobody will wait.
        let _ = File::create(&self.promise);
        Ok(())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.stdin.take().map(|mut pipe| pipe.write_all(b"done"));
            let _ = process.wait();
            let _ = std::fs::remove_file(&self.promise);
        }
    }
}
