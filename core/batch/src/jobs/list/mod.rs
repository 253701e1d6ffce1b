//! The jobs that a user has submitted.

mod files;
mod job;
mod note;
mod table;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::files::{CANCELLED, Entry, FORGOTTEN, Folder, Identity};
use self::job::Answer;
pub use self::job::Job;
pub use self::table::{shown_path, table};
use crate::jobs::script::Tracking;
use crate::jobs::slurm::{self, Row};
use crate::jobs::{Error, State, Warn};

/// Each look is a request to the controller, which everybody shares.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The options of a script, and the variables of sbatch that come before them.
const OVERRULING: [(&str, &str); 3] = [
    ("time", "SBATCH_TIMELIMIT"),
    ("partition", "SBATCH_PARTITION"),
    ("account", "SBATCH_ACCOUNT"),
];

pub struct List {
    pub(super) path: PathBuf,
    local_cluster: OnceCell<String>,
}

#[derive(Default)]
struct Listing {
    /// The oldest first.
    jobs: Vec<Job>,
    /// Why some have the state `unknown`.
    unanswered: Vec<Error>,
}

pub struct Submitted {
    pub id: u64,
    pub directory: PathBuf,
}

impl List {
    pub fn at(path: PathBuf) -> Self {
        Self { path, local_cluster: OnceCell::new() }
    }

    fn failed(&self) -> impl FnOnce(std::io::Error) -> Error {
        move |source| Error::List { path: self.path.clone(), source }
    }

    fn local_cluster(&self) -> Result<&str, Error> {
        if self.local_cluster.get().is_none() {
            let _ = self.local_cluster.set(slurm::cluster()?);
        }
        Ok(self.local_cluster.get().map_or("", String::as_str))
    }

    /// `None` for the one that Slurm's commands reach by themselves. Clusters may share a home.
    fn other<'a>(&self, cluster: Option<&'a str>) -> Result<Option<&'a str>, Error> {
        let Some(cluster) = cluster else { return Ok(None) };
        Ok((cluster != self.local_cluster()?).then_some(cluster))
    }

    fn read(&self, ids: &[u64], warn: Warn) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        let mut clusters: BTreeMap<Option<String>, Vec<(Folder, Entry)>> = BTreeMap::new();
        for (id, folder) in Folder::all(&self.path).map_err(self.failed())? {
            match (ids.is_empty() || ids.contains(&id)).then(|| folder.entry()) {
                Some(Ok(Some(entry))) => {
                    clusters.entry(entry.cluster.clone()).or_default().push((folder, entry))
                }
                Some(Err(why)) => warn(&format!("{why}; 'perfrig jobs forget {id}' removes it")),
                _ => {}
            }
        }
        for (cluster, entries) in &clusters {
            let other = self.other(cluster.as_deref());
            let queue = other.and_then(|other| Ok((other, slurm::queue(other, None)?)));
            for (folder, entry) in entries {
                let mut alike = entries.iter().filter(|(_, other)| other.id == entry.id);
                let is_replaced = alike.any(|(_, other)| other.submitted > entry.submitted);
                let answer = queue.as_ref().map_or(Answer::None, |(other_cluster, rows)| {
                    let rows = rows.iter().filter(|row| entry.is(row) && !is_replaced).collect();
                    Answer::Rows { rows, other_cluster: *other_cluster }
                });
                listing.jobs.push(job::assess(folder, entry, &answer));
            }
            let matters = |job: &Job| job.cluster == *cluster && job.state == State::Unknown;
            listing.unanswered.extend(queue.err().filter(|_| listing.jobs.iter().any(matters)));
        }
        listing.jobs.sort_by_key(|job| (job.submitted, job.id));
        Ok(listing)
    }

    /// The newest job with each of these ids, or else all jobs, with their present states.
    pub fn jobs(&self, ids: &[u64], warn: Warn) -> Result<Vec<Job>, Error> {
        let Listing { jobs, unanswered } = self.read(ids, warn)?;
        unanswered.iter().for_each(|why| warn(&why.to_string()));
        let newest = |id: &u64| {
            let message =
                format!("job {id} is not on the list; 'perfrig jobs' shows those that are");
            jobs.iter().rfind(|job| job.id == *id).cloned().ok_or(Error::Invalid(message))
        };
        if ids.is_empty() { Ok(jobs) } else { ids.iter().map(newest).collect() }
    }

    /// Gives these jobs once they are over, or else all that are not yet. Before each pause,
    /// `progress` gets those that are left.
    pub fn wait(
        &self,
        ids: &[u64],
        progress: impl Fn(&[&Job]),
        warn: Warn,
    ) -> Result<Vec<Job>, Error> {
        let (mut jobs, mut pause) = (self.jobs(ids, warn)?, FIRST_PAUSE);
        jobs.retain(|job| !ids.is_empty() || !job.state.is_over());
        loop {
            let left: Vec<_> = jobs.iter().filter(|job| !job.state.is_over()).collect();
            if left.is_empty() {
                return Ok(jobs);
            }
            progress(&left);
            std::thread::sleep(pause);
            pause = pause.mul_f64(1.1).min(LONGEST_PAUSE);

            let listing = self.read(&Vec::from_iter(left.iter().map(|job| job.id)), warn)?;
            for why in listing.unanswered {
                match why {
                    Error::NoSlurm(_) => return Err(why),
                    _ => warn(&why.to_string()),
                }
            }
            for job in jobs.iter_mut().filter(|job| !job.state.is_over()) {
                let now = listing.jobs.iter().find(|listed| listed.folder == job.folder);
                *job = now.cloned().ok_or(Error::Unlisted(job.id))?;
            }
        }
    }

    /// Gives `script` to sbatch. Its options that are `chosen` come before sbatch's variables.
    pub fn submit(script: &Path, chosen: &[&str], warn: Warn) -> Result<Submitted, Error> {
        let (tracking, mut unset) = (Tracking::read(script)?, Vec::new());
        let text = std::fs::read_to_string(script).unwrap_or_default();
        for (option, variable) in OVERRULING {
            let is_set = std::env::var_os(variable).is_some();
            if chosen.contains(&option) {
                unset.push(variable);
            } else if is_set && text.contains(&format!("#SBATCH --{option}=")) {
                warn(&format!("{variable} is set, and overrules the script's --{option}"));
            }
        }
        let list = Self::at(tracking.list.clone());
        let made = std::fs::create_dir_all(&list.path);
        made.and_then(|()| tempfile::tempfile_in(&list.path)).map_err(list.failed())?;
        // Its time is that before sbatch, which may wait for the job.
        let mut entry = Entry::new(0, &tracking);
        (entry.id, entry.cluster) = slurm::submit(&Path::new(".").join(script), &unset)?;
        let (id, folder) = (entry.id, Folder::new(&list.path, entry.id, &tracking.key));
        // It is listed before anything more is asked, which may take a while.
        let listed = folder.put_entry(&entry).and_then(|()| {
            let local = || list.local_cluster().ok().map(Into::into);
            entry.cluster = entry.cluster.take().or_else(local);
            let other = list.other(entry.cluster.as_deref());
            let rows = other.and_then(|other| slurm::queue(other, Some(&id.to_string())));
            let rows: Vec<&Row> = rows.iter().flatten().filter(|row| row.id == id).collect();
            entry.identity = Identity::of(&rows);
            folder.put_entry(&entry)
        });
        if let Err(why) = listed.map_err(list.failed()) {
            warn(&format!("job {id} may be missing from the list: {why}"));
        }
        Ok(Submitted { id, directory: tracking.directory })
    }

    /// `handled` gets each job that was cancelled or is over already, as it was before.
    pub fn cancel(&self, ids: &[u64], handled: impl Fn(&Job), warn: Warn) -> Result<(), Error> {
        let mut outcome = Ok(());
        // That checks that each id is still its job's.
        for job in self.jobs(ids, warn)? {
            if job.state == State::Unknown {
                outcome = Err(Error::NotCancelled(job.id));
                continue;
            } else if !job.state.is_over() {
                slurm::cancel(self.other(job.cluster.as_deref())?, job.id)?;
                let _ = Folder(job.folder.clone()).mark(CANCELLED);
            }
            handled(&job);
        }
        // Slurm's own word is kept while it can be had.
        outcome.and_then(|()| self.read(ids, &|_| {}).map(drop))
    }

    /// Takes these jobs off the list, or else all that are over. Gives the ids of those that go on.
    pub fn forget(&self, ids: &[u64], warn: Warn) -> Result<Vec<u64>, Error> {
        let mut readable = ids.to_vec();
        for (id, folder) in Folder::all(&self.path).map_err(self.failed())? {
            if ids.contains(&id) && folder.entry().is_err() {
                folder.remove().map_err(self.failed())?;
                readable.retain(|other| *other != id);
            }
        }
        let is_done = readable.is_empty() && !ids.is_empty();
        let mut jobs = if is_done { Vec::new() } else { self.jobs(&readable, warn)? };
        jobs.retain(|job| !ids.is_empty() || job.state.is_over());
        for job in &jobs {
            let folder = Folder(job.folder.clone());
            // A job that is yet to start would list itself again.
            let done = if job.state.is_over() { folder.remove() } else { folder.mark(FORGOTTEN) };
            done.map_err(self.failed())?;
        }
        Ok(jobs.iter().filter(|job| !job.state.is_over()).map(|job| job.id).collect())
    }

    /// For the job's script: notes its start, or with its exit status its end.
    pub fn note(tracking: &Tracking, status: Option<u8>) -> Result<(), Error> {
        note::write(tracking, status)
    }
}
