//! The files that sh5util's flags stand for, and its words, which scripts match.

use std::collections::BTreeSet;
use std::path::PathBuf;

use perfrig_settings::format::printable;

use crate::request::{configured_directory, user_directory};
use crate::{
    Choice, Error, FileName, Inputs, Job, JobStep, Observer, Peak, merged_name, stored_job,
};

/// The node-step files of `id` in the directory that `user` has among the `profiles`.
pub fn files_to_merge(
    id: JobStep,
    profiles: Option<PathBuf>,
    user: Option<&str>,
    observer: &dyn Observer,
) -> Result<Inputs, Error> {
    let profiles = if profiles.is_some() { profiles } else { configured_directory()? };
    let unknown = "no acct_gather.conf gives ProfileHDF5Dir; name the profile directory with -p";
    let profiles = profiles.ok_or(Error::Usage(unknown.into()))?;
    if !profiles.is_dir() {
        let name = profiles.display();
        return Err(Error::Refused(format!("{name} is not a directory; name another with -p")));
    }
    let directory = profiles.join(user_directory(user)?);
    let none = format!("No node-step files found for jobid {}", id.job);
    if !directory.is_dir() {
        let name = directory.display();
        return Err(Error::Refused(format!("{none}: there is no {name}; check -p and -u")));
    }
    let mut inputs = Inputs::of_user(&directory, id.job, observer)?;
    let step_of = |file: &PathBuf| FileName::of(file).map(|name| name.step);
    inputs.files.retain(|file| id.step.is_none() || step_of(file) == id.step);
    if inputs.files.is_empty() {
        observer.note(&none);
    }
    Ok(inputs)
}

/// `input`, the job's files in that directory, or else its merged file here.
pub fn files_to_read(
    job: u64,
    input: Option<PathBuf>,
    user: Option<&str>,
    observer: &dyn Observer,
) -> Result<Vec<PathBuf>, Error> {
    let (is_named, input) = (input.is_some(), input.unwrap_or(merged_name(job).into()));
    let name = input.display();
    if !is_named && !input.exists() {
        let remedy = format!("merge first with -j {job} alone, or name a file with -i");
        Err(Error::Refused(format!("there is no {name}; {remedy}")))
    } else if input.is_dir() {
        Ok(Inputs::find(&[input], Some(job), &user_directory(user)?, observer)?.files)
    } else if let Some(other) = stored_job(&input).filter(|stored| *stored != job) {
        Err(Error::Refused(format!("{name} holds job {other}; check -j and -i")))
    } else {
        Ok(vec![input])
    }
}

/// What `-L` prints: the series, or the items of the one that `is_named`.
pub fn list(job: &Job, choice: &Choice, is_named: bool) -> String {
    let series: BTreeSet<_> =
        job.describe(choice).map(|(_, layout, ..)| layout.name.clone()).collect();
    let names = match is_named && !series.is_empty() {
        true => [vec!["ElapsedTime".into(), "EpochTime".into()], job.columns(choice)].concat(),
        false => Vec::from_iter(series),
    };
    names.iter().map(|name| printable(name) + "\n").collect()
}

/// The default output of `-E`, or with an `item` of `-I`.
pub fn csv_name(job: u64, series: Option<&str>, item: Option<&str>) -> PathBuf {
    let stem = match (series, item) {
        (Some(series), Some(item)) => format!("{series}_{item}"),
        (_, item) => item.unwrap_or("extract").into(),
    };
    format!("{}_{job}.csv", stem.replace('/', "_")).into()
}

pub fn peak_line(Peak { step, item, time, sum, mean }: &Peak) -> String {
    printable(&format!(
        "Step {step} Maximum accumulated {item} Value ({sum}) occurred at Time={time}, Ave Node {mean}"
    ))
}
