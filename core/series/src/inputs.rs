//! Finds a job's files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use perfrig_experiment::{EXPERIMENT_FILE, SERIES_FILE};

use crate::error::few;
use crate::file::{self, Object};
use crate::{Error, Observer, Step};

/// Slurm's layout has no place for the job's id. h5diff and sh5util ignore the root's comment.
pub(crate) const JOB_COMMENT: &str = "Slurm job ";

/// A job, or one of its steps: `12` or `12.batch`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JobStep {
    pub job: u64,
    pub step: Option<Step>,
}

fn job_number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

impl FromStr for JobStep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (job, step) = text.split_once('.').map_or((text, None), |it| (it.0, Some(it.1)));
        let job = job_number(job).ok_or_else(|| match () {
            () if text.contains(',') => "name one job at a time",
            () if text.contains(['_', '+']) => {
                "give the element's own job id, which 'scontrol show job' and sacct's JobIDRaw show"
            }
            () => "write a job id, with a step if you like: 12, 12.0 or 12.batch",
        })?;
        Ok(Self { job, step: step.map(str::parse).transpose()? })
    }
}

/// What the name of a node-step file says: `<job>_<step>_<node>.h5`.
#[derive(Clone, Debug, PartialEq)]
pub struct FileName {
    pub job: u64,
    pub step: Step,
    pub node: String,
}

impl FileName {
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy();
        let (job, rest) = name.strip_suffix(".h5")?.split_once('_')?;
        let (step, node) = rest.split_once('_')?;
        Some(Self { job: job_number(job)?, step: step.parse().ok()?, node: node.into() })
    }
}

/// What sh5util calls a job's merged file.
pub fn merged_name(job: u64) -> String {
    format!("job_{job}.h5")
}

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

/// Going by the file's name alone.
pub(crate) fn job_of(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str();
    let merged = name.and_then(|it| job_number(it.strip_prefix("job_")?.strip_suffix(".h5")?));
    merged.or_else(|| Some(FileName::of(path)?.job))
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
        for other in entries(directory)?.iter().filter(|it| it.is_dir() && !it.ends_with(user)) {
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
    let prefix = job.map(|job| format!("{job}_"));
    let mut files = Vec::new();
    for path in entries(directory)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if job_of(&path).is_some_and(|found| job.is_none_or(|job| job == found)) {
            files.push(path);
        } else if prefix.as_ref().is_some_and(|it| name.starts_with(it) && name.contains(".h5")) {
            observer.note(&format!(
                "{} is left alone: it is not named JOB_STEP_NODE.h5",
                path.display()
            ));
        }
    }
    files.sort();
    Ok(files)
}
