//! A report: the verdict, the findings and what they rest on, whatever was measured.

mod experiment;
mod job;
mod profile;
mod text;

use std::path::PathBuf;

use perfrig_experiment::CallPaths;
use perfrig_sdk::{OsText, Unavailable};
use serde::Serialize;

pub(crate) use self::experiment::gaps;
use crate::calls::{Calls, Efficiency};
use crate::findings::{Answer, Check, Evidence, Finding, SHORTEST_SECONDS};
use crate::format::{counted, quantity};
use crate::section::Section;
use crate::series::Timeline;
use crate::summary::{Figure, Summary};

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Subject {
    Experiment(Box<Summary>),
    SlurmJob {
        job_id: Option<u64>,
        /// The step that the findings are about.
        main_step: Option<String>,
        #[serde(flatten)]
        summary: perfrig_series::Summary,
    },
    Profile {
        file: OsText,
        call_paths: CallPaths,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Partial,
    Failed,
    Findings,
    Fine,
    Unjudged,
}

#[derive(Serialize)]
pub(crate) struct Verdict {
    pub state: State,
    pub headline: String,
    pub details: Vec<String>,
}

/// What comes of the evidence.
#[derive(Serialize)]
pub(crate) struct Assessment {
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
    pub checks: Vec<Check>,
    pub efficiency: Option<Efficiency>,
    pub next_command: String,
}

/// What only the text and the page show.
#[derive(Default)]
pub(crate) struct Shown {
    /// As in `./app input`.
    pub title: String,
    /// The lines under the title.
    pub about: Vec<String>,
    pub key_figures: Vec<(&'static str, Figure)>,
    pub sections: Vec<Section>,
    pub timeline: Timeline,
    pub calls: Option<Calls>,
    pub directory: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Report {
    format: u32,
    #[serde(flatten)]
    subject: Subject,
    #[serde(flatten)]
    pub(crate) assessment: Assessment,
    pub(crate) unavailable: Vec<Unavailable>,
    pub(crate) notes: Vec<String>,
    /// Those of the measurement, and what could not be read now.
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub(crate) shown: Shown,
}

impl Report {
    fn new(subject: Subject, assessment: Assessment, shown: Shown) -> Self {
        let (format, (unavailable, notes, warnings)) =
            (perfrig_experiment::FORMAT, Default::default());
        Self { format, subject, assessment, unavailable, notes, warnings, shown }
    }
}

impl Assessment {
    /// `gaps` say how the measurement is partial, and `failure` how the program failed.
    /// `otherwise` is the next command if there is no finding.
    fn new(
        evidence: &Evidence,
        gaps: Vec<String>,
        failure: Option<String>,
        otherwise: String,
    ) -> Self {
        let (findings, checks) = evidence.judge();
        let passed = checks.iter().filter(|it| it.result == Answer::Fine).count();
        let mut details = gaps;
        let (state, headline) = match (failure, findings.first()) {
            (failure, _) if evidence.is_partial => {
                details.extend(failure.map(|it| format!("{it}.")));
                details.push("Findings that need the whole run are left out.".into());
                (State::Partial, "The measurement is partial".into())
            }
            (Some(failure), _) => {
                details.push("The figures cover what it did until then.".into());
                (State::Failed, failure)
            }
            (None, Some(first)) => (State::Findings, first.title.clone()),
            _ if evidence.seconds < SHORTEST_SECONDS => (
                State::Unjudged,
                format!("Too short to judge, at {}", quantity(evidence.seconds, "s")),
            ),
            _ if passed == 0 => (State::Unjudged, "Too little was measured to judge".into()),
            _ => {
                let passed = counted(passed as f64, "check");
                (State::Fine, format!("No fault found by the {passed} that this data allows"))
            }
        };
        Self {
            verdict: Verdict { state, headline, details },
            efficiency: evidence.efficiency(),
            next_command: findings.first().map_or(otherwise, |it| it.command.clone()),
            findings,
            checks,
        }
    }
}

impl Efficiency {
    /// Each with its name and its meaning.
    pub(crate) fn parts(&self) -> impl Iterator<Item = (&'static str, f64, &'static str)> {
        let parts = [
            ("Parallel efficiency", self.parallel, "mean useful time, over the run time"),
            ("Load balance", Some(self.load_balance), "mean useful time, over the longest"),
            ("Communication", self.communication, "longest useful time, over the run time"),
        ];
        parts.into_iter().filter_map(|(name, value, meaning)| Some((name, value?, meaning)))
    }
}
