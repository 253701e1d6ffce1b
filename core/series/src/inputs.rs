//! Finds a job's files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use perfrig_experiment::{EXPERIMENT_FILE, SERIES_FILE};

use crate::error::few;
use crate::file::{self, Object};
use crate::names::{FileName, job_number, job_of};
use crate::{Error, Observer};

/// Slurm's layout has no place for the job's id. h5diff and sh5util ignore the root's comment.
pub(crate) const JOB_COMMENT: &str = "Slurm job ";

pub(crate) fn job_in_comment(root: &Object) -> Option<u64> {
    job_number(root.comment.as_deref()?.strip_prefix(JOB_COMMENT)?)
}

/// The job for which perfrig merged this file, whatever it is called now.
pub fn stored_job(path: &Path) -> Option<u64> {
    // Node-step files store none, and there may be thousands.
    if FileName::of(path).is_some() {
        return None;
    }
    job_in_comment(&file::open(path).ok()?.1)
}

/// The files of one job.
#[derive(Debug, Default)]
pub struct Inputs {
    pub files: Vec<PathBuf>,
    /// `None` if neither the user nor a file gave it.
    pub job: Option<u64>,
}

impl Inputs {
    /// Takes files, experiments and profile directories. Of the last, the directory itself and
    /// that of `user` in it are searched, and if they hold nothing, those of the other users.
    pub fn find(
        paths: &[PathBuf],
        job: Option<u64>,
        user: &str,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let mut files = Vec::new();
        for path in paths {
            if !path.metadata().map_err(|error| Error::read(path, error))?.is_dir() {
                files.push(path.clone());
            } else if path.join(EXPERIMENT_FILE).exists() || path.join(SERIES_FILE).exists() {
                files.push(path.join(SERIES_FILE));
            } else {
                files.extend(search(path, job, user, observer)?);
            }
        }
        let mut jobs = BTreeSet::new();
        files.retain(|file| {
            let Some(found) = stored_job(file).or_else(|| job_of(file)) else { return true };
            let is_wanted = job.is_none_or(|job| job == found);
            jobs.extend(is_wanted.then_some(found));
            is_wanted
        });
        if jobs.len() > 1 {
            let jobs = few(jobs);
            return Err(Error::Usage(format!(
                "these are the files of jobs {jobs}; choose one with --job"
            )));
        }
        if files.is_empty() {
            let job = job.map_or(String::new(), |job| format!(" of job {job}"));
            return Err(Error::Refused(format!(
                "there is no profile{job} in {}; name a merged file, node-step files, a profile \
                 directory or an experiment",
                few(paths.iter().map(|path| path.display()))
            )));
        }
        Ok(Self { files, job: job.or(jobs.first().copied()) })
    }

    /// The job's node-step files in one user's directory, which need not exist.
    pub fn of_user(directory: &Path, job: u64, observer: &dyn Observer) -> Result<Self, Error> {
        let mut files = profiles(directory, Some(job), observer)?;
        files.retain(|file| FileName::of(file).is_some());
        Ok(Self { files, job: Some(job) })
    }
}

fn search(
    directory: &Path,
    job: Option<u64>,
    user: &str,
    observer: &dyn Observer,
) -> Result<Vec<PathBuf>, Error> {
    let mut files = profiles(directory, job, observer)?;
    files.extend(profiles(&directory.join(user), job, observer)?);
    if files.is_empty() {
        for other in
            entries(directory)?.iter().filter(|path| path.is_dir() && !path.ends_with(user))
        {
            // Most are closed to all but their owners.
            files.extend(profiles(other, job, observer).unwrap_or_default());
        }
    }
    Ok(files)
}

fn entries(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    let list = fs::read_dir(directory).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    match list {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Vec::new()),
        list => list.map_err(|error| Error::read(directory, error)),
    }
}

fn profiles(
    directory: &Path,
    job: Option<u64>,
    observer: &dyn Observer,
) -> Result<Vec<PathBuf>, Error> {
    let is_of_job = |name: &str| job.is_some_and(|job| name.starts_with(&format!("{job}_")));
    let mut files = Vec::new();
    for path in entries(directory)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if job_of(&path).is_some_and(|found| job.is_none_or(|job| job == found)) {
            files.push(path);
        } else if is_of_job(&name) && name.contains(".h5") {
            observer.note(&format!(
                "{} is left alone: it is not named JOB_STEP_NODE.h5",
                path.display()
            ));
        }
    }
    files.sort();
    Ok(files)
}
