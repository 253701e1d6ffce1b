//! Slurm's names for jobs, steps and their files.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

/// Slurm's ids for the steps that have no number, as sh5util prints them: signed.
const NAMED: [(&str, i32); 3] = [("batch", -5), ("extern", -4), ("interactive", -6)];
/// The extern step's id up to Slurm 20.02.
const OLD_EXTERN: i32 = -1;

/// A step of a Slurm job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step(i32);

impl Step {
    /// False for those that last as long as the job, such as `batch`.
    pub(crate) fn has_number(self) -> bool {
        self.0 >= 0
    }

    /// Its name in a merged file.
    pub(crate) fn group_name(self) -> String {
        if self.0 == NAMED[0].1 { self.to_string() } else { self.0.to_string() }
    }
}

impl FromStr for Step {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named =
            NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, id)| *id);
        let id = named.or(text.parse().ok()).or(text.parse::<u32>().ok().map(u32::cast_signed));
        id.map(Self)
            .ok_or(format!("'{text}' is not a step: write a number, batch, interactive or extern"))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMED.iter().find(|(_, id)| *id == self.0) {
            Some((name, _)) => f.write_str(name),
            None if self.0 == OLD_EXTERN => f.write_str(NAMED[1].0),
            None => self.0.cast_unsigned().fmt(f),
        }
    }
}

/// A job, or one of its steps: `12` or `12.batch`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JobStep {
    pub job: u64,
    pub step: Option<Step>,
}

pub(crate) fn job_number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

impl FromStr for JobStep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (job, step) =
            text.split_once('.').map_or((text, None), |(job, step)| (job, Some(step)));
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

/// Going by the file's name alone.
pub(crate) fn job_of(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str();
    let merged = name.and_then(|name| job_number(name.strip_prefix("job_")?.strip_suffix(".h5")?));
    merged.or_else(|| Some(FileName::of(path)?.job))
}
