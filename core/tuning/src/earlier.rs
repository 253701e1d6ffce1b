//! The run that a filter is generated from.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use perfrig_experiment::{Experiment, FILTER_FILE};
use perfrig_machine::entries;
use perfrig_profile::{Filter, PROFILE_FILE, Profile, marks};
use perfrig_sdk::{Error, Instrumentation, Progress, Result};

pub struct Earlier {
    /// Its directory or file, for messages.
    pub name: String,
    pub profile: Profile,
    /// The one with which it was measured.
    pub filter: Option<Filter>,
    /// Why it may say little about the run that is to come.
    pub doubt: Option<String>,
}

impl Earlier {
    /// perfrig's or Score-P's experiment directory, or the profile in one.
    pub fn open(
        path: &Path,
        progress: &Progress,
    ) -> std::result::Result<Self, perfrig_profile::Error> {
        let profile = Profile::open(path)?;
        if profile.definitions().samples().is_some() {
            return Err(perfrig_profile::Error::Sampled { path: profile.path().into() });
        }
        let beside = profile.path().with_file_name(FILTER_FILE);
        let has_filter = profile.path().ends_with(PROFILE_FILE) && beside.exists();
        let filter = has_filter.then(|| Filter::read(beside)).transpose()?;
        let name = path.display().to_string();
        let program = Experiment::read(path).map(|it| it.program).ok();
        let other =
            program.filter(|it| it.as_path().file_name() != progress.program.as_path().file_name());
        let incomplete = profile.definitions().attributes.get(marks::INCOMPLETE);
        let doubt = other.map(|it| format!("{name} is a run of {}", it.as_path().display()));
        let doubt = doubt.or(incomplete.map(|why| format!("{name} is incomplete ({why})")));
        Ok(Self { name, profile, filter, doubt })
    }

    /// Of the program's experiments in the current directory, the newest whose profile has visits.
    pub fn newest(progress: &Progress) -> Result<Option<Self>> {
        let written =
            |path: PathBuf| Some((path.join(PROFILE_FILE).metadata().ok()?.modified().ok()?, path));
        let mut found: Vec<_> =
            entries(".").into_iter().filter_map(|(name, _)| written(name.into())).collect();
        found.sort_by_key(|(time, _)| Reverse(*time));
        let newest = found
            .into_iter()
            .map(|(_, path)| path)
            .find(|path| is_sampled(path, progress) == Some(false));
        let damaged =
            |why| Error::invalid(format!("{why}; or name another experiment with --from"));
        newest.map(|path| Self::open(&path, progress).map_err(damaged)).transpose()
    }
}

/// `None` unless it is an experiment with this program.
fn is_sampled(directory: &Path, progress: &Progress) -> Option<bool> {
    let experiment =
        Experiment::read(directory).ok().filter(|it| it.program == progress.program)?;
    Some(experiment.main().and_then(|it| it.call_paths.as_ref()?.samples).is_some())
}

/// Why there is no filter, and how to get one.
pub fn missing(progress: &Progress) -> Error {
    let program = progress.program.as_path().file_name().unwrap_or_default().display();
    let build = match progress.instrumentation {
        Instrumentation::None => "build it with 'perfrig instrument' if you have not, and ",
        _ => "",
    };
    let sampled =
        entries(".").into_iter().find(|(_, path)| is_sampled(path, progress) == Some(true));
    let lack = match sampled {
        Some((name, _)) => format!("the profile in {name} is sampled, so it has no visit counts"),
        None => format!("no experiment here has a profile of {program}"),
    };
    Error::unavailable(
        format!("it needs a filter, and {lack} to generate one from"),
        format!(
            "{build}do an initial run first ('perfrig run -- ...'), or give --from DIR or --filter FILE"
        ),
    )
}
