//! What a command answers, if it does so in time.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};

/// Slurm's commands try again for a minute and more when the controller is down.
const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Output {
    pub has_succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

pub fn output(command: &mut Command) -> io::Result<Output> {
    let memory = || memfd_create("answer", MemfdFlags::CLOEXEC).map(File::from);
    let (stdout, stderr) = (memory()?, memory()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let (mut child, start) = (command.spawn()?, Instant::now());
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if start.elapsed() < TIMEOUT => std::thread::sleep(Duration::from_millis(5)),
            None => {
                child.kill().and_then(|()| child.wait())?;
                return Err(io::Error::other(format!("no answer in {} s", TIMEOUT.as_secs())));
            }
        }
    };
    let text = |mut file: File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        io::Result::Ok(String::from_utf8_lossy(&bytes).into())
    };
    Ok(Output { has_succeeded: status.success(), stdout: text(stdout)?, stderr: text(stderr)? })
}
