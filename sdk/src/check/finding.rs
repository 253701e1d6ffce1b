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
    /// Whether it comes before all others, as a danger to the job or a doubt about the figures does.
    pub is_urgent: bool,
}

impl Finding {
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

    /// Puts it before all others.
    pub fn urgent(self) -> Self {
        Self { is_urgent: true, ..self }
    }
}
