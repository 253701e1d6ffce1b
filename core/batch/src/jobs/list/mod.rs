//! The jobs that a user has submitted.

mod files;
mod job;
mod note;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use self::files::{CANCELLED, Entry, FORGOTTEN, FORMAT, Folder, Identity};
use self::job::Answer;
pub use self::job::Job;
use crate::jobs::script::Tracking;
use crate::jobs::slurm::{self, Row};
use crate::jobs::{Error, State};

pub struct List {
    path: PathBuf,
    local_cluster: OnceCell<String>,
}

#[derive(Default)]
pub struct Listing {
    /// The oldest first.
    pub jobs: Vec<Job>,
    /// Why some are missing.
    pub damaged: Vec<String>,
    /// Why some have the state `unknown`.
    pub unanswered: Vec<Error>,
}

pub struct Submitted {
    pub id: u64,
    /// Why it will only be listed once it starts.
    pub unlisted: Option<Error>,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl List {
    pub fn at(path: PathBuf) -> Self {
        Self { path, local_cluster: OnceCell::new() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn failed(&self) -> impl FnOnce(std::io::Error) -> Error {
        move |source| Error::List { path: self.path.clone(), source }
    }

    fn local_cluster(&self) -> Result<&str, Error> {
        if self.local_cluster.get().is_none() {
            let _ = self.local_cluster.set(slurm::cluster()?);
        }
        Ok(self.local_cluster.get().map_or("", |it| it))
    }

    /// `None` for the one that Slurm's commands reach by themselves. Clusters may share a home.
    fn other<'a>(&self, cluster: Option<&'a str>) -> Result<Option<&'a str>, Error> {
        let Some(cluster) = cluster else { return Ok(None) };
        Ok((cluster != self.local_cluster()?).then_some(cluster))
    }

    /// The jobs with these ids, or all if there are none, with their present states.
    pub fn look(&self, ids: &[u64]) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        let mut clusters: BTreeMap<Option<String>, Vec<(Folder, Entry)>> = BTreeMap::new();
        let folders = Folder::all(&self.path).map_err(self.failed())?;
        for (id, folder) in folders.into_iter().filter(|it| ids.is_empty() || ids.contains(&it.0)) {
            match folder.entry() {
                Ok(Some(it)) => clusters.entry(it.cluster.clone()).or_default().push((folder, it)),
                Ok(None) => {}
                Err(why) => {
                    listing.damaged.push(format!("{why}; 'perfrig jobs forget {id}' removes it"))
                }
            }
        }
        for (cluster, entries) in &clusters {
            let other = self.other(cluster.as_deref());
            let queue = other.and_then(|other| Ok((other, slurm::queue(other, None)?)));
            for (folder, entry) in entries {
                let is_replaced = entries
                    .iter()
                    .any(|(_, it)| it.id == entry.id && it.submitted > entry.submitted);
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

    /// Gives `script` to sbatch. `unset` are variables that would overrule its `#SBATCH` lines.
    pub fn submit(script: &Path, tracking: &Tracking, unset: &[&str]) -> Result<Submitted, Error> {
        let list = Self::at(tracking.list.clone());
        let writable =
            std::fs::create_dir_all(&list.path).and_then(|()| tempfile::tempfile_in(&list.path));
        writable.map_err(list.failed())?;
        let before = now();
        let (id, cluster) = slurm::submit(&Path::new(".").join(script), unset)?;
        let folder = Folder::new(&list.path, id, &tracking.key);
        let mut entry = Entry {
            format: FORMAT,
            id,
            cluster,
            submitted: before,
            strategy: tracking.strategy.clone(),
            directory: tracking.directory.clone().into(),
            identity: None,
        };
        // It is listed before anything more is asked, which may take a while.
        let listed = folder.put_entry(&entry).and_then(|()| {
            entry.cluster =
                entry.cluster.take().or_else(|| list.local_cluster().ok().map(Into::into));
            let other = list.other(entry.cluster.as_deref());
            let rows = other.and_then(|it| slurm::queue(it, Some(&id.to_string())));
            let rows = rows.unwrap_or_default();
            let rows: Vec<&Row> = rows.iter().filter(|row| row.id == id).collect();
            entry.identity = Identity::of(&rows);
            folder.put_entry(&entry)
        });
        Ok(Submitted { id, unlisted: listed.map_err(list.failed()).err() })
    }

    /// `job` must come from a [`Self::look`] just now, which has checked that the id is still its.
    pub fn cancel(&self, job: &Job) -> Result<(), Error> {
        slurm::cancel(self.other(job.cluster.as_deref())?, job.id)?;
        let _ = Folder(job.folder.clone()).mark(CANCELLED);
        Ok(())
    }

    pub fn forget(&self, job: &Job) -> Result<(), Error> {
        let folder = Folder(job.folder.clone());
        // A job that is yet to start would list itself again.
        let done = if job.state.is_over() { folder.remove() } else { folder.mark(FORGOTTEN) };
        done.map_err(self.failed())
    }

    /// Removes entries with this id that cannot be read, and gives whether there were any.
    pub fn forget_damaged(&self, id: u64) -> Result<bool, Error> {
        let mut folders = Folder::all(&self.path).map_err(self.failed())?;
        folders.retain(|(its_id, folder)| *its_id == id && folder.entry().is_err());
        folders.iter().try_for_each(|(_, folder)| folder.remove()).map_err(self.failed())?;
        Ok(!folders.is_empty())
    }

    /// For the job's script: notes its start, or with its exit status its end.
    pub fn note(tracking: &Tracking, status: Option<u8>) -> Result<(), Error> {
        note::write(tracking, status)
    }
}
