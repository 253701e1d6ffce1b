//! Where a job's measurements go. A job may measure many times: in a loop, in each task of an
//! array, or after a requeue.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use perfrig_experiment::{EXPERIMENT_FILE, Error};
use perfrig_machine::read_line;

use crate::environment::{number, variable};

/// Holds the job's id. Whoever creates it has the directory.
const CLAIM_FILE: &str = "job.id";

fn with_suffix(path: &Path, separator: char, number: u32) -> PathBuf {
    let mut name = path.components().as_path().as_os_str().to_owned();
    if number > 1 {
        name.push(format!("{separator}{number}"));
    }
    name.into()
}

/// The first of `name`, `name_2`, `name_3` and so on that nothing has yet.
pub fn unused(name: &Path) -> PathBuf {
    let mut names = (1..).map(|number| with_suffix(name, '_', number));
    names.find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
}

/// Makes a new directory with the first name that is [`unused`].
pub(crate) fn reserve(name: &Path) -> Result<PathBuf, Error> {
    loop {
        let path = unused(name);
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => return made.map_err(Error::write(&path)).map(|()| path),
        }
    }
}

/// Whether a job has begun to measure in this directory.
pub(crate) fn is_claimed(directory: &Path) -> bool {
    directory.join(CLAIM_FILE).exists()
}

fn of_task(directory: &Path, task: Option<u32>) -> PathBuf {
    task.map_or(directory.into(), |task| directory.join(format!("task-{task}")))
}

pub(crate) fn own_task() -> Option<u32> {
    number("SLURM_ARRAY_TASK_ID")
}

fn own_id() -> String {
    variable("SLURM_ARRAY_JOB_ID").or_else(|| variable("SLURM_JOB_ID")).unwrap_or_default()
}

/// `directory`, or in an array its `task-N`; from the second on with `.2`, `.3` and so on.
pub fn place(directory: &Path, number: u32) -> PathBuf {
    with_suffix(&of_task(directory, own_task()), '.', number)
}

/// Says that this job has a [`place`] on which its ranks have agreed.
pub fn mark(place: &Path) -> Result<(), Error> {
    fs::write(place.join(CLAIM_FILE), own_id() + "\n").map_err(Error::write(place))
}

/// Takes the first [`place`] that is free.
pub fn claim(directory: &Path) -> Result<PathBuf, Error> {
    let take = |path: &Path| -> io::Result<()> {
        if path.join(EXPERIMENT_FILE).exists() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        fs::create_dir_all(path)?;
        writeln!(File::create_new(path.join(CLAIM_FILE))?, "{}", own_id())
    };
    let mut number = 1;
    loop {
        let path = place(directory, number);
        match take(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            taken => return taken.map_err(Error::write(&path)).map(|()| path),
        }
    }
}

/// The directories that [`claim`] has given to one task of a job, and that hold an experiment.
pub(crate) fn experiments(directory: &Path, id: u64, task: Option<u32>) -> Vec<PathBuf> {
    let first = of_task(directory, task);
    let names = (1..).map(|number| with_suffix(&first, '.', number));
    let claimed = names.take_while(|path| path.exists() || *path == first);
    let is_its = |path: &PathBuf| read_line(path.join(CLAIM_FILE)) == Some(id.to_string());
    claimed.filter(is_its).filter(|path| path.join(EXPERIMENT_FILE).exists()).collect()
}

/// Whether perfrig is still measuring there, or was killed.
pub(crate) fn is_unfinished(experiment: &Path) -> bool {
    experiment.join("journal").exists()
}
