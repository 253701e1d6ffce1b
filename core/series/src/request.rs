//! From what a user has named, or left out, to a job's files and their merge.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use perfrig_settings::format::{counted, printable};

use crate::{Error, Inputs, Merge, Merged, Observer, Selection, merge, merged_name};

/// The name of a user's directory among the profiles. A name need not have an account any more.
pub(crate) fn user_directory(typed: Option<&str>) -> Result<String, Error> {
    let name_of = |uid| Some(uzers::get_user_by_uid(uid)?.name().to_string_lossy().into_owned());
    let own = uzers::get_current_uid();
    match typed {
        None => Ok(name_of(own).or(std::env::var("USER").ok()).unwrap_or(own.to_string())),
        Some(name) if ["", ".", ".."].contains(&name) || name.contains('/') => {
            Err(Error::Usage(format!("--user: '{name}' is not a user's name or number")))
        }
        Some(name) => Ok(name.parse().ok().and_then(name_of).unwrap_or(name.into())),
    }
}

pub(crate) fn configured_directory() -> Result<Option<PathBuf>, Error> {
    let file = std::env::var_os("SLURM_CONF").filter(|name| !name.is_empty());
    crate::profile_directory(file.as_deref().map(Path::new))
}

/// Without `paths`, it looks for the job's merged file here, and in Slurm's profile directory.
pub fn locate(
    paths: &[PathBuf],
    job: Option<u64>,
    user: Option<&str>,
    observer: &dyn Observer,
) -> Result<Inputs, Error> {
    let mut paths = paths.to_vec();
    if paths.is_empty() {
        paths.extend(job.map(|job| PathBuf::from(merged_name(job))).filter(|file| file.exists()));
        paths.extend(configured_directory()?.filter(|directory| directory.is_dir()));
    }
    if paths.is_empty() {
        let why = "the job has no merged file here, and Slurm's ProfileHDF5Dir was not found";
        return Err(Error::Usage(format!("{why}; name its files or their directory")));
    }
    Inputs::find(&paths, job, &user_directory(user)?, observer)
}

/// Merges the selected steps and nodes. Gives what was done, and the same in a line.
pub fn merge_selected(
    inputs: &Inputs,
    output: Option<PathBuf>,
    selection: &Selection,
    delete: bool,
    observer: &dyn Observer,
) -> Result<(Merged, String), Error> {
    let output = output.or(inputs.job.map(|job| merged_name(job).into()));
    let output = output.filter(|path| path != Path::new("-"));
    let output = &output.ok_or(Error::Usage("name the merged file with -o".into()))?;
    let is_found = Cell::new(selection.steps.is_empty() && selection.nodes.is_none());
    let wanted = &|step, node: &str| {
        is_found.set(is_found.get() || selection.takes(step, node));
        selection.takes(step, node)
    };
    let done = merge(&Merge { inputs, output, delete, wanted }, observer)?;
    if !is_found.get() {
        let remedy = "'perfrig series list' shows what there is";
        return Err(Error::Usage(format!("no input has these steps and nodes; {remedy}")));
    }
    let (shown, deleted) = (printable(&output.to_string_lossy()), done.deleted);
    let (held, steps) = (counted(done.node_steps, "node-step"), counted(done.steps, "step"));
    let line = match counted(done.merged, "file") {
        _ if done.merged == 0 => format!("Nothing was added to {shown}\n"),
        files => format!("{shown} holds {held} in {steps}; {files} merged, {deleted} deleted\n"),
    };
    Ok((done, line))
}
