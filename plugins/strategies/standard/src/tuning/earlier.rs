//! The run that a filter is generated from.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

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
    /// Whether it is Score-P's and the program is not, or the reverse. The two instrument
    /// different functions.
    pub is_of_other_tool: bool,
}

impl Earlier {
    /// perfrig's or Score-P's experiment directory, or the profile in one.
    pub fn open(
        path: &Path,
        progress: &Progress,
    ) -> std::result::Result<Self, perfrig_profile::Error> {
        let profile = Profile::open(path)?;
        // A program that has only waited has a sampled profile without times.
        let has_time = profile.definitions().metrics.iter().any(|metric| metric.name == "time");
        if profile.definitions().samples().is_some() || !has_time {
            return Err(perfrig_profile::Error::Sampled { path: profile.path().into() });
        }
        let filter = filter_of(profile.path()).map(Filter::read).transpose()?;
        let (name, attributes) = (path.display().to_string(), &profile.definitions().attributes);
        let experiment = Experiment::read(path).ok();
        let program = experiment.as_ref().map(|run| run.program.as_path());
        let other =
            program.filter(|file| file.file_name() != progress.program.as_path().file_name());
        let doubt = other.map(|file| format!("{name} is a run of {}", file.display()));
        let incomplete =
            attributes.get(marks::INCOMPLETE).map(|why| format!("is incomplete ({why})"));
        let flaw = incomplete.or_else(|| experiment.as_ref()?.flaw().map(Into::into));
        let doubt = doubt.or(flaw.map(|flaw| format!("{name} {flaw}")));
        let is_stale = has_stale_addresses(&profile, progress.program.as_path());
        let doubt =
            doubt.or(is_stale.then(|| format!("{name} has the addresses of an earlier build")));
        let is_of_other_tool = attributes.contains_key(marks::SECONDS_PER_VISIT)
            == (progress.instrumentation == Instrumentation::ScoreP);
        Ok(Self { name, profile, filter, doubt, is_of_other_tool })
    }

    /// The files that it was read from.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        [self.profile.path().into()].into_iter().chain(filter_of(self.profile.path()))
    }

    /// Of the program's experiments in the current directory whose profiles have visits, the newest
    /// that ran well, or else the one that ran longest.
    pub fn best(progress: &Progress) -> Result<Option<Self>> {
        let names = entries(".").into_iter().map(|(name, _)| name.into());
        let mut found: Vec<_> = names.filter_map(|path| Candidate::read(path, progress)).collect();
        found.retain(|candidate| !candidate.is_sampled);
        found.sort_by_key(|candidate| Reverse(candidate.merit));
        let mut damaged = None;
        for candidate in found {
            match Self::open(&candidate.directory, progress) {
                Ok(earlier) => return Ok(Some(earlier)),
                Err(perfrig_profile::Error::Sampled { .. }) => {}
                Err(why) => _ = damaged.get_or_insert(why),
            }
        }
        damaged.map_or(Ok(None), |why| {
            Err(Error::invalid(format!("{why}; or name another experiment with --from")))
        })
    }
}

/// Score-P copies its filter into its own directory, which an experiment has as `scorep`.
fn filter_of(profile: &Path) -> Option<PathBuf> {
    let is_of_run =
        profile.ends_with(PROFILE_FILE) || profile.with_file_name("scorep.cfg").exists();
    let places =
        [profile.with_file_name("scorep").join(FILTER_FILE), profile.with_file_name(FILTER_FILE)];
    places.into_iter().find(|place| is_of_run && place.exists())
}

/// A stripped program's functions go by their addresses, which a new build moves.
fn has_stale_addresses(profile: &Profile, program: &Path) -> bool {
    let prefix = format!("{}+0x", program.file_name().unwrap_or_default().display());
    let written = |file: &Path| file.metadata().and_then(|metadata| metadata.modified()).ok();
    written(program) > written(profile.path())
        && profile.definitions().regions.iter().any(|region| region.name.starts_with(&prefix))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Merit {
    Flawed { microseconds: u64 },
    Whole { written: SystemTime },
}

/// An experiment with this program, and with a profile.
struct Candidate {
    directory: PathBuf,
    is_sampled: bool,
    merit: Merit,
}

impl Candidate {
    fn read(directory: PathBuf, progress: &Progress) -> Option<Self> {
        let written = directory.join(PROFILE_FILE).metadata().ok()?.modified().ok()?;
        let experiment =
            Experiment::read(&directory).ok().filter(|run| run.program == progress.program)?;
        let pass = experiment.main()?;
        let merit = match experiment.flaw() {
            Some(_) => Merit::Flawed { microseconds: (pass.wall_seconds() * 1e6) as u64 },
            None => Merit::Whole { written },
        };
        let is_sampled = pass.call_paths.as_ref().is_some_and(|paths| paths.samples.is_some());
        Some(Self { directory, is_sampled, merit })
    }
}

/// Why there is no filter, and how to get one.
pub fn missing(progress: &Progress) -> Error {
    let program = progress.program.as_path().file_name().unwrap_or_default().display();
    let build = match progress.instrumentation {
        Instrumentation::None => "build it with 'perfrig instrument' if you have not, and ",
        _ => "",
    };
    let sampled = entries(".").into_iter().find(|(_, path)| {
        Candidate::read(path.clone(), progress).is_some_and(|run| run.is_sampled)
    });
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
