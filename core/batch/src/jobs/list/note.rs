//! What a job notes of itself when it starts and ends, for the time when Slurm has forgotten it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use perfrig_sdk::OsText;
use serde::{Deserialize, Serialize};

use super::files::{Entry, FORGOTTEN, Folder, Identity, NOTE};
use crate::environment::{number, variable};
use crate::jobs::script::Tracking;
use crate::jobs::state::{Standing, State};
use crate::jobs::{Error, results, slurm};

/// Little is written after Slurm has begun to end a job.
const LOG_TAIL: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Note {
    /// `running` until the script ends.
    #[serde(flatten)]
    pub standing: Standing,
    /// A task of an array has one of its own.
    id: u64,
    /// The job's stderr, and how long that was at the start.
    #[serde(default)]
    log: Option<(OsText, u64)>,
}

impl Note {
    /// How it ended, now that it is known to be over.
    pub fn ending(&self) -> Standing {
        match self.standing.state {
            State::Running | State::Ended => {
                Standing { state: self.logged().unwrap_or(State::Ended), ..self.standing.clone() }
            }
            _ => self.standing.clone(),
        }
    }

    /// Slurm writes to a job's stderr why it ends the job.
    fn logged(&self) -> Option<State> {
        let (path, start) = self.log.as_ref()?;
        let length = path.as_path().metadata().ok().filter(|log| log.is_file())?.len();
        let (mut file, mut tail) = (File::open(path.as_path()).ok()?, Vec::new());
        file.seek(SeekFrom::Start(length.saturating_sub(LOG_TAIL).max(*start))).ok()?;
        file.take(LOG_TAIL).read_to_end(&mut tail).ok()?;
        logged_cause(&String::from_utf8_lossy(&tail), self.id)
    }
}

fn logged_cause(log: &str, id: u64) -> Option<State> {
    let message = log.rsplit_once(&format!("*** JOB {id} ON "))?.1.lines().next()?;
    let causes = [
        ("TIME LIMIT", State::Timeout),
        ("NODE FAILURE", State::NodeFail),
        ("PREEMPTION", State::Preempted),
        // It went back to the queue, and never started again.
        ("REQUEUE", State::Ended),
        ("CANCELLED", State::Cancelled),
    ];
    causes.into_iter().find(|(words, _)| message.contains(words)).map(|(_, state)| state)
}

/// `status` is the script's, at its end. Outside a job this does nothing.
pub fn write(tracking: &Tracking, status: Option<u8>) -> Result<(), Error> {
    let Some(own_id) = number::<u64>("SLURM_JOB_ID") else { return Ok(()) };
    let (id, task) = (number("SLURM_ARRAY_JOB_ID").unwrap_or(own_id), results::own_task());
    let folder = Folder::new(&tracking.list, id, &tracking.key);
    let failed = |source| Error::List { path: tracking.list.clone(), source };
    let own_row = || {
        let name = task.map_or(id.to_string(), |task| format!("{id}_{task}"));
        slurm::queue(None, Some(&name))
            .ok()?
            .into_iter()
            .find(|row| row.id == id && row.task == task)
    };
    if folder.has(FORGOTTEN) {
        return Ok(());
    }
    let Some(status) = status else {
        // It was given to sbatch by hand, or perfrig was killed while it submitted.
        if matches!(folder.entry(), Ok(None)) {
            let mut entry = Entry::new(id, tracking);
            entry.cluster = variable("SLURM_CLUSTER_NAME");
            if let Some(identity) = own_row().and_then(|row| Identity::of(&[&row])) {
                entry.submitted = identity.submit_time;
                let tasks = number("SLURM_ARRAY_TASK_COUNT");
                entry.identity = Some(Identity { tasks, ..identity });
            }
            folder.put_entry(&entry).map_err(failed)?;
        }
        let restarts = number("SLURM_RESTART_COUNT").unwrap_or(0);
        let log = std::fs::read_link("/proc/self/fd/2").ok();
        let log = log.and_then(|path| Some((path.clone().into(), path.metadata().ok()?.len())));
        let standing = Standing { restarts, ..Standing::bare(State::Running) };
        return folder.put(NOTE, task, &Note { standing, id: own_id, log }).map_err(failed);
    };

    let Some(mut note) = folder.get::<Note>(NOTE, task) else { return Ok(()) };
    // A shell that dies of a signal may give its trap the status of an earlier command.
    let latest = results::experiments(&tracking.directory, id, task).pop();
    let by_status = match status {
        0 if latest.is_some_and(|path| results::is_unfinished(&path)) => State::Ended,
        0 => State::Completed,
        _ => State::Failed,
    };
    // A script that Slurm stops may end with any status, and before the log says why.
    let state = note.logged().unwrap_or_else(|| match own_row() {
        Some(row) if row.standing.state == State::Running => by_status,
        Some(row) if row.reason == "TimeLimit" => State::Timeout,
        Some(row) if row.standing.state.is_over() => row.standing.state,
        Some(_) => State::Ended,
        None if status > 128 => State::Ended,
        None => by_status,
    });
    note.standing.state = state;
    note.standing.exit_status = matches!(state, State::Completed | State::Failed).then_some(status);
    folder.put(NOTE, task, &note).map_err(failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_says_why_this_job_was_stopped() {
        for (id, cause, expected) in [
            (12, "", Some(State::Cancelled)),
            (12, " DUE TO TIME LIMIT", Some(State::Timeout)),
            (12, " DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS", Some(State::NodeFail)),
            (12, " DUE TO JOB REQUEUE", Some(State::Ended)),
            (123, " DUE TO TIME LIMIT", None),
        ] {
            let log = format!(
                "50%slurmstepd: error: *** JOB {id} ON n1 CANCELLED AT 2026-01-01T10:00:00{cause} ***\nPREEMPTION"
            );
            assert_eq!(logged_cause(&log, 12), expected, "{log}");
        }
    }
}
