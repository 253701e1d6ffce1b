//! The files that are still open because this process runs inside the job that writes them.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::file::{self, Error};
use crate::{FileName, Step};

/// Slurm closes a step's files a moment after `srun` has returned.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// The step of a node-step file of the job that this process is part of.
fn own_step(path: &Path) -> Option<Step> {
    let job = std::env::var("SLURM_JOB_ID").or_else(|_| std::env::var("SLURM_JOBID")).ok()?;
    FileName::of(path).filter(|name| job.parse() == Ok(name.job)).map(|name| name.step)
}

/// Whether its step cannot end before this process does.
pub(crate) fn outlasts_this_process(path: &Path) -> bool {
    let this_step = std::env::var("SLURM_STEP_ID").ok().and_then(|id| id.parse().ok());
    own_step(path).is_some_and(|step| !step.has_number() || Some(step) == this_step)
}

/// Whether it belongs to this process's job, and has not been closed.
pub(crate) fn is_open(path: &Path) -> bool {
    own_step(path).is_some()
        && match file::open(path) {
            Ok((_, root)) => root.children().is_empty(),
            Err(error) => matches!(error, Error::Unfinished),
        }
}

/// Gives the steps that have just ended the time to close their files.
pub(crate) fn wait_for_ended_steps(files: &[PathBuf]) {
    let start = Instant::now();
    for path in files.iter().filter(|path| !outlasts_this_process(path)) {
        while start.elapsed() < LONGEST_WAIT && is_open(path) {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
