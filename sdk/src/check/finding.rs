use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Error;

/// A check's answer. No findings mean that all is fine.
pub type Judgement = Result<Vec<Finding>, CannotTell>;

/// Why the evidence does not tell, as in "it needs three nodes or more". `?` makes one from text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CannotTell(pub String);

impl From<&str> for CannotTell {
    fn from(reason: &str) -> Self {
        Self(reason.into())
    }
}

impl From<String> for CannotTell {
    fn from(reason: String) -> Self {
        Self(reason)
    }
}

impl From<Error> for CannotTell {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

/// One cause. Many users read the first finding and nothing else.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Finding {
    /// The cause, in the user's words.
    pub title: String,
    /// The numbers that show it, and its place: the function and line, rank or node.
    pub evidence: String,
    /// The remedy, specific enough to carry out.
    pub advice: String,
    /// What to type next. [`super::Commands`] has the usual ones.
    pub command: Option<String>,
    /// About the share of the wall time that is at stake, from 0 to 1. Findings are sorted by it.
    pub share: f64,
    /// Whether the share only serves to sort it, so that reports must not show it as a gain.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_no_gain: bool,
    /// Whether it comes before all others, as a danger to the job or a doubt about the figures does.
    pub is_urgent: bool,
    /// Whether it tells why the job did not come to its end. Its title is then the report's verdict,
    /// and later checks' findings are dropped unless they are urgent.
    pub is_verdict: bool,
    /// Whether it blames the machine. It then comes after the program's own faults, so that a busy
    /// machine does not change which is named first.
    pub is_external: bool,
    /// Whether it is kept even if earlier findings account for its time. It then also comes before
    /// those that blame the machine, whatever its share.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_no_symptom: bool,
    /// The time that it accounts for, as positions in the [account](super::Evidence::account)'s
    /// entries. It is dropped as a symptom if the findings of checks with a lower
    /// [order](super::Check::ORDER) account for most of that time.
    pub explains: BTreeSet<usize>,
}

impl Finding {
    /// A smaller share is rarely worth a finding.
    pub const LEAST_SHARE: f64 = 0.1;
    /// The most that one answer may have.
    pub const MAX_COUNT: usize = 20;
    /// The most that each of its texts may have, and a reason too.
    pub const MAX_BYTES: usize = 10_000;

    /// It is complete once it has its [`Finding::advice`].
    pub fn new(share: f64, title: impl Into<String>, evidence: impl Into<String>) -> Self {
        Self { share, title: title.into(), evidence: evidence.into(), ..Self::default() }
    }

    /// Sets the remedy.
    pub fn advice(self, advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), ..self }
    }

    /// Sets what to type next, unless that is empty.
    pub fn command(self, command: impl Into<String>) -> Self {
        Self { command: Some(command.into()).filter(|line| !line.is_empty()), ..self }
    }

    /// Says that its share is no measured gain.
    pub fn without_gain(self) -> Self {
        Self { has_no_gain: true, ..self }
    }

    /// Puts it before all others.
    pub fn urgent(self) -> Self {
        Self { is_urgent: true, ..self }
    }

    /// Puts it first, and makes it the verdict.
    pub fn verdict(self) -> Self {
        Self { is_verdict: true, ..self.urgent() }
    }

    /// Puts it after the program's own faults.
    pub fn external(self) -> Self {
        Self { is_external: true, ..self }
    }

    /// Adds to the time that it [accounts for](Self#structfield.explains).
    pub fn explains(mut self, entries: impl IntoIterator<Item = usize>) -> Self {
        self.explains.extend(entries);
        self
    }
}
