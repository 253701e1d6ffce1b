//! The one line that sums a report up.

use perfrig_sdk::account::Kind;
use perfrig_sdk::check::Evidence;
use serde::Serialize;

use crate::calls::Efficiency;
use crate::evidence::SHORTEST_SECONDS;
use crate::findings::{Answer, Answers};
use crate::format::{counted, percent, quantity};

/// With less, a run is not called free of faults.
const LEAST_EFFICIENCY: f64 = 2.0 / 3.0;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Partial,
    Failed,
    Findings,
    Fine,
    Unjudged,
}

#[derive(Serialize)]
pub struct Verdict {
    pub state: State,
    pub headline: String,
    pub details: Vec<String>,
}

/// What the verdict rests on, beside the checks' answers.
pub struct Facts {
    seconds: f64,
    is_partial: bool,
    failure: Option<String>,
    is_cut_short: bool,
    /// As in "the load balance is only 60%".
    poor_figure: Option<String>,
    gaps: Vec<String>,
}

fn poor_figure(evidence: &Evidence, efficiency: Option<&Efficiency>) -> Option<String> {
    let computing = evidence.account().ok().map(|account| {
        let setup = evidence.mpi_setup_seconds() / account.seconds();
        (account.share(Kind::Compute) + account.share(Kind::Gpu)) / (1.0 - setup)
    });
    let figures = [
        ("the parallel efficiency", efficiency.and_then(|efficiency| efficiency.parallel)),
        ("the load balance", efficiency.map(|efficiency| efficiency.load_balance)),
        ("the share of computing", computing),
    ];
    figures.into_iter().find_map(|(name, value)| {
        let value = value.filter(|value| *value < LEAST_EFFICIENCY)?;
        Some(format!("{name} is only {}", percent(value)))
    })
}

fn looked_for(answers: &Answers) -> String {
    let passed = answers.checks.iter().filter(|check| check.result == Answer::Fine);
    let labels = passed.map(|check| match check.label.split_at_checked(1) {
        Some((first, rest)) if !rest.starts_with(char::is_uppercase) => first.to_lowercase() + rest,
        _ => check.label.clone(),
    });
    format!("Looked for: {}.", labels.collect::<Vec<_>>().join("; "))
}

impl Facts {
    /// `gaps` say how the measurement is partial.
    pub fn new(
        evidence: &Evidence,
        seconds: f64,
        efficiency: Option<&Efficiency>,
        gaps: Vec<String>,
    ) -> Self {
        let failure = evidence.exit.filter(|_| evidence.has_failed());
        Self {
            seconds,
            is_partial: evidence.is_partial,
            failure: failure.map(|exit| format!("The program failed: {exit}")),
            is_cut_short: evidence.is_cut_short,
            poor_figure: poor_figure(evidence, efficiency),
            gaps,
        }
    }

    pub fn verdict(self, answers: &Answers) -> Verdict {
        let Self { seconds, is_partial, failure, is_cut_short, poor_figure, gaps: mut details } =
            self;
        let passed = answers.checks.iter().filter(|check| check.result == Answer::Fine).count();
        let first = answers.findings.first();
        let (state, mut headline) = match (failure, first, poor_figure) {
            (failure, ..) if is_partial => {
                details.extend(failure.map(|failure| format!("{failure}.")));
                details.push("Findings that need the whole run are left out.".into());
                (State::Partial, "The measurement is partial".into())
            }
            (Some(failure), ..) => {
                details.push("The figures cover what it did until then.".into());
                if !is_cut_short && !first.is_some_and(|first| first.may_end_job) {
                    details
                        .push("Its own messages may say why. Mend that, and measure again.".into());
                }
                (State::Failed, failure)
            }
            (None, Some(first), _) => (State::Findings, first.title.clone()),
            _ if seconds < SHORTEST_SECONDS => (
                State::Unjudged,
                format!("Too short to judge: it ran for {}", quantity(seconds, "s")),
            ),
            _ if passed == 0 => (State::Unjudged, "Too little was measured to judge".into()),
            (.., Some(figure)) => {
                details.push(looked_for(answers));
                (State::Unjudged, format!("No single cause stands out, but {figure}"))
            }
            _ => {
                details.push(looked_for(answers));
                let passed = counted(passed as f64, "check");
                (State::Fine, format!("No fault found by the {passed} that could judge this run"))
            }
        };
        if let Some(first) = first.filter(|first| first.is_verdict && state != State::Findings) {
            details.insert(0, std::mem::replace(&mut headline, first.title.clone()) + ".");
        }
        Verdict { state, headline, details }
    }
}
