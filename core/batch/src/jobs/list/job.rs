//! A job's state, from the best source there is: the controller, what it said earlier, the job's
//! own notes and log, or Slurm's accounting.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::PathBuf;

use perfrig_sdk::OsText;
use serde::Serialize;

use super::files::{CANCELLED, Entry, Folder, Identity, NOTE, SEEN};
use super::note::Note;
use crate::jobs::results;
use crate::jobs::slurm::{self, Row};
use crate::jobs::state::{Standing, State};

type Tasks = BTreeMap<Option<u32>, Standing>;

#[derive(Clone, Debug, Serialize)]
pub struct Job {
    pub id: u64,
    pub cluster: Option<String>,
    pub state: State,
    pub exit_status: Option<u8>,
    /// What the state leaves unsaid.
    pub remark: Option<String>,
    pub strategy: String,
    /// Unix time.
    pub submitted: u64,
    pub directory: OsText,
    /// The experiment directories that it has made so far.
    pub experiments: Vec<OsText>,
    #[serde(skip)]
    pub(super) folder: PathBuf,
}

/// What the controller has to say about one job.
pub enum Answer<'a> {
    /// No rows mean that it has forgotten the job.
    Rows {
        rows: Vec<&'a Row>,
        other_cluster: Option<&'a str>,
    },
    None,
}

/// What is on disk, given that the controller has forgotten the job, or else that it may not have.
fn recorded(folder: &Folder, mut tasks: Tasks, is_forgotten: bool) -> Tasks {
    for (task, note) in folder.get_all::<Note>(NOTE) {
        let is_settled = |seen: &Standing| match seen.restarts.cmp(&note.standing.restarts) {
            Ordering::Equal if seen.state == State::Ended => !is_forgotten,
            Ordering::Equal => seen.state.is_over(),
            order => order.is_gt(),
        };
        if tasks.get(&task).is_some_and(is_settled) {
            continue;
        }
        let noted = match note.standing.state {
            State::Completed | State::Failed => note.standing,
            _ if is_forgotten => note.ending(),
            // A job that Slurm has stopped may be back in the queue.
            _ => Standing { state: State::Unknown, ..note.standing },
        };
        tasks.insert(task, noted);
    }
    for standing in tasks.values_mut().filter(|task| !task.state.is_over()) {
        standing.state = if is_forgotten { State::Ended } else { State::Unknown };
    }
    tasks
}

/// The standing of each task, as far as anything knows of it.
fn tasks(folder: &Folder, entry: &Entry, answer: &Answer) -> Tasks {
    let seen: Tasks = folder.get_all(SEEN);
    let Answer::Rows { rows, other_cluster } = answer else { return recorded(folder, seen, false) };
    let mut tasks = recorded(folder, seen.clone(), true);
    tasks.extend(rows.iter().map(|row| (row.task, row.standing.clone())));
    if !is_array(entry, &tasks) {
        let only = tasks.entry(None).or_insert(Standing::bare(State::Ended));
        if let (State::Ended, Some(Identity { name, submit_time, .. })) =
            (only.state, &entry.identity)
            && let Some(found) = slurm::accounted(*other_cluster, entry.id, name, *submit_time)
        {
            *only = Standing { restarts: only.restarts, ..found };
        }
    }
    // A list that cannot be written still shows what the controller says.
    if let (None, Some(identity)) = (&entry.identity, Identity::of(rows)) {
        let _ = folder.put_entry(&Entry { identity: Some(identity), ..entry.clone() });
    }
    for (task, standing) in &tasks {
        // After a requeue, an earlier ending no longer holds.
        if (standing.state.is_over() || standing.restarts > 0) && seen.get(task) != Some(standing) {
            let _ = folder.put(SEEN, *task, standing);
        }
    }
    tasks
}

fn is_array(entry: &Entry, tasks: &Tasks) -> bool {
    entry.identity.as_ref().is_some_and(|identity| identity.tasks.is_some())
        || tasks.keys().any(Option::is_some)
}

pub fn assess(folder: &Folder, entry: &Entry, answer: &Answer) -> Job {
    let (rows, missing) = match answer {
        Answer::Rows { rows, .. } => (&rows[..], State::Ended),
        Answer::None => (&[][..], State::Unknown),
    };
    let tasks = tasks(folder, entry, answer);
    let is_array = is_array(entry, &tasks);
    // Without its size, an array may have further tasks in the queue.
    let least = if is_array { tasks.len() + usize::from(!missing.is_over()) } else { 1 };
    let size = entry.identity.as_ref().and_then(|identity| identity.tasks).unwrap_or(least);
    let unseen = std::iter::repeat_n(missing, size.saturating_sub(tasks.len()));
    let (mut counts, is_cancelled) = (BTreeMap::<State, usize>::new(), folder.has(CANCELLED));
    for state in tasks.values().map(|task| task.state).chain(unseen) {
        let was_cancelled = state == State::Ended && is_cancelled;
        *counts.entry(if was_cancelled { State::Cancelled } else { state }).or_default() += 1;
    }
    let worst = counts.keys().copied().find(|state| *state != State::Completed);
    let state = worst.unwrap_or(State::Completed);

    let of_task = |task| results::experiments(entry.directory.as_path(), entry.id, task);
    let experiments: Vec<_> = tasks.keys().copied().flat_map(of_task).collect();
    let exit_status = tasks.get(&None).and_then(|only| only.exit_status);
    let detail = match state {
        _ if is_array => {
            let counts: Vec<_> =
                counts.iter().map(|(state, count)| format!("{count} {}", state.name())).collect();
            Some(format!("tasks: {}", counts.join(", ")))
        }
        State::Pending => {
            rows.first().map(|row| row.reason.clone()).filter(|reason| reason != "None")
        }
        State::Failed => exit_status.map(|status| format!("exit status {status}")),
        State::Unknown => Some("Slurm does not answer".into()),
        State::Ended if folder.get::<Note>(NOTE, None).is_none() => {
            Some("Slurm has forgotten it, and it left no sign of a start".into())
        }
        State::Ended => Some("Slurm has forgotten it, and it left no word of how it ended".into()),
        _ => None,
    };
    let outcome = match experiments.len() {
        _ if !state.is_over() => None,
        0 => Some("no results".into()),
        _ if experiments.iter().any(|path| results::is_unfinished(path)) => {
            Some("'perfrig report' completes the results".into())
        }
        1 => None,
        count => Some(format!("{count} experiments")),
    };
    let remarks: Vec<String> = detail.into_iter().chain(outcome).collect();
    Job {
        id: entry.id,
        cluster: entry.cluster.clone(),
        state,
        exit_status,
        remark: Some(remarks.join("; ")).filter(|text| !text.is_empty()),
        strategy: entry.strategy.clone(),
        submitted: entry.submitted,
        directory: entry.directory.clone(),
        experiments: experiments.into_iter().map(Into::into).collect(),
        folder: folder.0.clone(),
    }
}
