//! A report: the verdict, the findings and what they rest on, whatever was measured.

mod experiment;
mod job;
mod profile;
mod screen;
mod text;
mod verdict;
mod window;

use std::collections::BTreeMap;
use std::path::PathBuf;

use perfrig_experiment::CallPaths;
use perfrig_profile::Profile;
use perfrig_sdk::account::Account;
use perfrig_sdk::check::Evidence;
use perfrig_sdk::parallel::Peers;
use perfrig_sdk::wire::judging::Checker;
use perfrig_sdk::{OsText, Unavailable};
use serde::Serialize;

pub use self::text::TextStyle;
pub(crate) use self::verdict::State;
use self::verdict::{Facts, Verdict};
use crate::calls::{Calls, Efficiency};
use crate::commands::Shortcuts;
use crate::evidence::obstacle;
use crate::figure::Figure;
use crate::findings::{Answers, Check, Finding};
use crate::roster::Roster;
use crate::section::Section;
use crate::series::Timeline;
use crate::source::Withheld;
use crate::summary::Summary;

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

/// What is to be assessed.
struct Case {
    evidence: Evidence,
    /// How long the run was. A Slurm step's tasks may have been sampled for less.
    seconds: f64,
    efficiency: Option<Efficiency>,
    /// How the measurement is partial.
    gaps: Vec<String>,
    /// The next command if no finding has one.
    otherwise: String,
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
    /// As the user gave it, quoted for a shell.
    pub input: String,
    pub shortcuts: Shortcuts,
    /// What many machines cannot measure, and nobody has asked for. Its reasons matter least.
    pub usual_gaps: Vec<&'static str>,
    /// The rest is for the page alone.
    pub profile: Option<Profile>,
    pub account: Option<Account>,
    pub rosters: Vec<Roster>,
    pub nodes_of_ranks: BTreeMap<u32, String>,
    /// With the number of ranks.
    pub peers: Option<(u32, Peers)>,
    /// The Unix time since which a source file must not have changed, or why none is quoted.
    pub program_start: Option<Result<f64, Withheld>>,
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

    /// Its commands work in any directory, as a page needs. After this they are for the current one.
    pub fn shorten_commands(&mut self) {
        let Assessment { findings, next_command, .. } = &mut self.assessment;
        let commands =
            findings.iter_mut().map(|finding| &mut finding.command).chain([next_command]);
        commands.for_each(|command| *command = self.shown.shortcuts.applied(command));
    }

    /// Keeps the text of source lines out of the page.
    pub fn leave_out_source(&mut self) {
        self.shown.program_start = Some(Err(Withheld::Unwanted));
    }
}

impl Assessment {
    fn new(case: Case, checkers: &[Checker], warnings: &mut Vec<String>) -> Self {
        let Case { evidence, seconds, efficiency, gaps, otherwise } = case;
        let facts = Facts::new(&evidence, seconds, efficiency.as_ref(), gaps);
        let obstacle = obstacle(evidence.is_partial, seconds);
        let after_failure = evidence.has_failed() && !evidence.is_cut_short;
        let again = after_failure.then(|| evidence.commands.again.clone());
        let answers = Answers::new(checkers, evidence, obstacle, &otherwise);
        let verdict = facts.verdict(&answers);
        let Answers { findings, checks, warnings: failures } = answers;
        warnings.extend(failures);
        // It belongs to the verdict, which a finding about speed is not after a failure.
        let first =
            findings.first().filter(|it| verdict.state == State::Findings || it.may_end_job);
        Self {
            next_command: first.map(|first| first.command.clone()).or(again).unwrap_or(otherwise),
            verdict,
            efficiency,
            findings,
            checks,
        }
    }
}

impl Efficiency {
    /// Each with its name and its meaning.
    pub(crate) fn parts(&self) -> impl Iterator<Item = (&'static str, f64, &'static str)> {
        let rest = if self.has_mpi { "Communication" } else { "Synchronisation" };
        let parts = [
            ("Parallel efficiency", self.parallel, "of the run is useful work, on average"),
            (
                "Load balance",
                Some(self.load_balance),
                "the average's useful time, against the busiest one's",
            ),
            (rest, self.communication, "of the run is useful work for the busiest one"),
        ];
        parts.into_iter().filter_map(|(name, value, meaning)| Some((name, value?, meaning)))
    }
}
