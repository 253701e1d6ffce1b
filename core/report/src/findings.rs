//! Puts the evidence to the checks, and gathers their answers.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use perfrig_sdk::check::{self, CannotTell, Evidence, Judgement, Measure};
use perfrig_sdk::wire::Connection;
use perfrig_sdk::wire::judging::{Checker, NumberedEvidence};
use perfrig_settings::format::{percent, printable, quantity, shortened};
use serde::Serialize;

const PATIENCE_SECONDS: u32 = 10;
const LONGEST_WARNING: usize = 500;
const LONGEST_MEASURE: usize = 100;

#[derive(Debug, Serialize)]
pub struct Finding {
    /// The name of the check.
    pub check: String,
    pub title: String,
    pub evidence: String,
    pub advice: String,
    pub command: String,
    /// Of the wall time: the most that is at stake.
    pub share: f64,
    #[serde(skip)]
    pub is_verdict: bool,
    /// Whether it may be why a job failed: it is the verdict, or urgent with all of the run at stake.
    #[serde(skip)]
    pub may_end_job: bool,
    /// Whether that share is time that the remedy can save.
    #[serde(skip)]
    pub has_gain: bool,
    /// As in [`check::Finding::explains`].
    #[serde(skip)]
    pub explains: BTreeSet<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Found,
    Fine,
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    #[serde(skip)]
    pub label: String,
    pub result: Answer,
    /// Set if the result is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What it held against which limits.
    pub measures: Vec<Measure>,
}

impl Check {
    /// As in `at stake: 4.2% (limit 10%)`. Empty if it compares nothing.
    pub fn measures_in_words(&self) -> String {
        let in_words = |Measure { what, value, limit, unit, is_found_below, .. }: &Measure| {
            let amount = |value| match unit.as_str() {
                Measure::SHARE => percent(value),
                unit => quantity(value, unit),
            };
            let side = if *is_found_below { "lower limit" } else { "limit" };
            let value = value.map_or("none seen".into(), amount);
            shortened(&format!("{what}: {value} ({side} {})", amount(*limit)), LONGEST_MEASURE)
        };
        let is_spared =
            self.result == Answer::Fine && self.measures.iter().any(Measure::is_reached);
        let rest = is_spared.then(|| "its other conditions are not met".into());
        Vec::from_iter(self.measures.iter().map(in_words).chain(rest)).join("; ")
    }
}

#[derive(Default)]
pub struct Answers {
    /// The weightiest first.
    pub findings: Vec<Finding>,
    pub checks: Vec<Check>,
    /// One for each check that failed.
    pub warnings: Vec<String>,
}

/// On a thread of its own, since the check's code may never return.
fn ask(
    checker: &Checker,
    evidence: &Arc<NumberedEvidence>,
) -> Result<(Judgement, Vec<Measure>), String> {
    let (sender, receiver) = mpsc::channel();
    let (connect, options, evidence) = (checker.connect, checker.options.clone(), evidence.clone());
    let work = move || {
        let mut connection = Connection::new(connect());
        let judgement = connection.judge(&evidence, &options);
        drop(sender.send(judgement.map(|judgement| (judgement, connection.measures))));
    };
    if std::thread::Builder::new().spawn(work.clone()).is_err() {
        work();
    }
    // In slices, so that a job that is suspended and resumed does not look hung.
    let answer =
        (0..PATIENCE_SECONDS).find_map(|_| receiver.recv_timeout(Duration::from_secs(1)).ok());
    let answer = answer.ok_or_else(|| format!("it did not answer in {PATIENCE_SECONDS} s"))?;
    answer.map_err(|why| shortened(&why.to_string(), LONGEST_WARNING))
}

type Found<'a> = Vec<(&'a String, check::Finding)>;

/// The check whose finding accounts for most of this one's time, if `earlier` ones together do.
fn cause_of<'a>(
    finding: &check::Finding,
    earlier: &Found<'a>,
    evidence: &Evidence,
) -> Option<&'a String> {
    if let Some((check, _)) = earlier.iter().find(|(_, cause)| cause.is_verdict) {
        return Some(*check).filter(|_| !finding.is_urgent);
    }
    let entries = &evidence.account.as_ref().filter(|_| !finding.is_no_symptom)?.entries;
    let seconds_in = |explained: &BTreeSet<usize>| -> f64 {
        let shared = finding.explains.intersection(explained);
        shared.filter_map(|at| entries.get(*at)).map(|entry| entry.seconds).sum()
    };
    let explained = earlier.iter().flat_map(|(_, cause)| cause.explains.clone()).collect();
    let causes = earlier.iter().map(|(check, cause)| (*check, seconds_in(&cause.explains)));
    let (check, _) = causes.max_by(|a, b| a.1.total_cmp(&b.1))?;
    (seconds_in(&explained) > 0.5 * seconds_in(&finding.explains)).then_some(check)
}

/// The sort is stable, so urgent findings keep the order of their checks.
fn sort(found: &mut Found) {
    let key = |finding: &check::Finding| match finding {
        check::Finding { is_verdict: true, .. } => (3, 0.0),
        check::Finding { is_urgent: true, .. } => (2, 0.0),
        check::Finding { is_external, is_no_symptom, share, .. } => {
            let is_weighty = *is_no_symptom || *share >= check::Finding::LEAST_SHARE;
            (u8::from(!is_external && is_weighty), *share)
        }
    };
    found.sort_by(|(_, a), (_, b)| key(b).0.cmp(&key(a).0).then(key(b).1.total_cmp(&key(a).1)));
}

impl Answers {
    /// `obstacle` is why most checks cannot judge this run. A finding without a command gets `next`.
    pub fn new(
        checkers: &[Checker],
        evidence: Evidence,
        obstacle: Option<&str>,
        next: &str,
    ) -> Self {
        let (evidence, mut answers) = (NumberedEvidence::new(evidence), Self::default());
        let mut found = Vec::new();
        let mut checkers: Vec<_> = (checkers.iter())
            .filter_map(|checker| Some((checker.description.check.as_ref()?, checker)))
            .collect();
        checkers.sort_by_key(|(role, checker)| (role.order, &checker.description.name));
        for (role, checker) in checkers {
            let (name, label) = (&checker.description.name, checker.description.help.clone());
            let (judgement, mut measures) = match obstacle {
                Some(why) if !role.judges_any_run => (Err(why.into()), Vec::new()),
                _ => ask(checker, &evidence).unwrap_or_else(|why| {
                    answers.warnings.push(format!("going on without check '{name}': {why}"));
                    (Err(why.into()), Vec::new())
                }),
            };
            if judgement.is_err() {
                measures.clear();
            }
            let (result, reason) = match judgement {
                Ok(findings) if !findings.is_empty() => {
                    let cause = |finding: &_| cause_of(finding, &found, &evidence.evidence);
                    let first_cause = cause(&findings[0]);
                    let own = findings.into_iter().filter(|finding| cause(finding).is_none());
                    let own: Found = own.map(|finding| (name, finding)).collect();
                    let cause = first_cause.filter(|_| own.is_empty());
                    found.extend(own);
                    match cause {
                        Some(cause) => {
                            (Answer::Unknown, Some(format!("what '{cause}' found explains it")))
                        }
                        None => (Answer::Found, None),
                    }
                }
                Ok(_) if obstacle.is_none() => (Answer::Fine, None),
                Ok(_) => (Answer::Unknown, obstacle.map(Into::into)),
                Err(CannotTell(why)) => (Answer::Unknown, Some(why)),
            };
            answers.checks.push(Check { name: name.clone(), label, result, reason, measures });
        }
        sort(&mut found);
        answers.findings.extend(found.into_iter().map(|(check, finding)| Finding {
            check: check.clone(),
            may_end_job: finding.is_verdict || finding.is_urgent && finding.share >= 1.0,
            title: finding.title,
            evidence: finding.evidence,
            advice: finding.advice,
            command: finding.command.map_or(next.into(), |command| printable(&command)),
            share: finding.share.min(1.0),
            is_verdict: finding.is_verdict,
            has_gain: !finding.is_urgent && !finding.has_no_gain,
            explains: finding.explains,
        }));
        answers
    }
}
