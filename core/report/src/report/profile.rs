//! The report of a call-path profile alone, such as Score-P's.

use std::path::Path;

use perfrig_experiment::CallPaths;
use perfrig_profile::{Error, Profile};
use perfrig_sdk::Unavailable;
use perfrig_sdk::check::Evidence;
use perfrig_sdk::wire::judging::Checker;

use super::{Assessment, Case, Report, Shown, Subject};
use crate::calls::Calls;
use crate::figure::Figure;
use crate::format::counted;
use crate::summary::call_paths;
use crate::{commands, evidence, roster};

impl Report {
    /// `overview` is of the same file.
    pub fn of_profile(
        path: &Path,
        mut overview: CallPaths,
        checkers: &[Checker],
    ) -> Result<Self, Error> {
        let profile = Profile::open(path)?;
        let (definitions, calls) = (profile.definitions(), Calls::read(&profile, None)?);
        overview.shorten();
        let gaps = Vec::from_iter(
            overview.incomplete.as_ref().map(|why| format!("The profile is incomplete: {why}.")),
        );
        let (mut evidence, mut warnings) = (Evidence::default(), Vec::new());
        (evidence.wall_seconds, evidence.is_partial) = (calls.longest_seconds, !gaps.is_empty());
        evidence.places = profile.places_offset().map(|offset| (profile.path().into(), offset));
        evidence.commands = commands::of_files(&[path], true);
        let efficiency = evidence::add_profile(&mut evidence, &overview, Some(&calls));
        let otherwise = evidence.commands.profile.clone();
        let rosters = roster::all(&evidence, Some(&calls), &[], "rank");
        let case = Case { evidence, seconds: calls.longest_seconds, efficiency, gaps, otherwise };
        let assessment = Assessment::new(case, checkers, &mut warnings);

        let longest = if overview.samples.is_some() {
            "CPU time of the busiest thread"
        } else {
            "Longest thread"
        };
        let (threads, paths) = (definitions.locations.len(), definitions.call_paths.len());
        let shown = Shown {
            title: path.to_string_lossy().into(),
            about: vec![format!(
                "{} in {}",
                counted(paths as f64, "call path"),
                counted(threads as f64, "thread")
            )],
            key_figures: vec![
                (longest, Figure::new(calls.longest_seconds, "s")),
                ("All threads together", Figure::new(overview.seconds, "s")),
            ],
            sections: vec![call_paths::section(&overview, Some(&calls), calls.longest_seconds)],
            calls: Some(calls),
            input: commands::paths([path]),
            shortcuts: commands::Shortcuts::of_files(&[path]),
            profile: Some(profile),
            rosters,
            ..Shown::default()
        };
        let mut missing = Unavailable::default();
        missing.what = "time series".into();
        missing.reason = "a profile has only call paths".into();
        missing.remedy = "measure with 'perfrig run'".into();
        let subject = Subject::Profile { file: path.into(), call_paths: overview };
        Ok(Self { unavailable: vec![missing], warnings, ..Self::new(subject, assessment, shown) })
    }
}
