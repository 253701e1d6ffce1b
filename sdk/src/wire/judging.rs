//! Both ends of the request to a check.
//!
//! Evidence may be megabytes, and a library may hold dozens of checks. So a request names the
//! evidence by a number, and each copy of the SDK keeps the latest that it has seen. The text is
//! sent only when a copy answers that it lacks that number, which the host's own never does.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::Connection;
use super::abi::Connect;
use super::messages::{JudgeQuestion, Request};
use crate::check::{CannotTell, Evidence, Finding, Judgement};
use crate::plugin::Judge;
use crate::{Description, Error, Options, Result};

static LATEST: Mutex<Option<Arc<NumberedEvidence>>> = Mutex::new(None);

/// A plugin that is a check, ready to be asked.
#[derive(Clone)]
pub struct Checker {
    pub description: Description,
    pub connect: Connect,
    pub options: Options,
}

/// Evidence that many checks are asked about.
pub struct NumberedEvidence {
    pub evidence: Evidence,
    number: u64,
    json: OnceLock<String>,
}

impl NumberedEvidence {
    pub fn new(evidence: Evidence) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::keep(evidence, NEXT.fetch_add(1, Ordering::Relaxed))
    }

    fn keep(evidence: Evidence, number: u64) -> Arc<Self> {
        let kept = Arc::new(Self { evidence, number, json: OnceLock::new() });
        *LATEST.lock().unwrap_or_else(PoisonError::into_inner) = Some(kept.clone());
        kept
    }
}

impl JudgeQuestion {
    /// `None` asks for the evidence.
    pub(super) fn put_to(self, judge: Judge) -> Result<Option<Judgement>> {
        let known = match self.evidence {
            Some(json) => Some(NumberedEvidence::keep(serde_json::from_str(&json)?, self.number)),
            None => LATEST.lock().unwrap_or_else(PoisonError::into_inner).clone(),
        };
        let known = known.filter(|known| known.number == self.number);
        // JSON has no NaN, so only this end can tell of one.
        known.map(|known| validated(judge(&known.evidence, &self.options))).transpose()
    }
}

impl Connection {
    pub fn judge(&mut self, about: &NumberedEvidence, options: &Options) -> Result<Judgement> {
        let mut ask = |evidence| {
            let question =
                JudgeQuestion { options: options.clone(), number: about.number, evidence };
            self.ask::<Option<Judgement>>(&Request::Judge { question })
        };
        let write = || serde_json::to_string(&about.evidence).unwrap_or_default();
        let answer = match ask(None)? {
            None => ask(Some(about.json.get_or_init(write).clone()))?,
            answer => answer,
        };
        validated(answer.ok_or_else(|| Error::failed("it gave no answer"))?)
    }
}

fn validated(judgement: Judgement) -> Result<Judgement> {
    match &judgement {
        Err(CannotTell(reason)) => validate_text("reason", reason)?,
        Ok(findings) if findings.len() > Finding::MAX_COUNT => {
            return Err(Error::failed(format!("it gave over {} findings", Finding::MAX_COUNT)));
        }
        Ok(findings) => findings.iter().try_for_each(validate_finding)?,
    }
    Ok(judgement)
}

fn validate_finding(finding: &Finding) -> Result<()> {
    let Finding { title, evidence, advice, command, share, .. } = finding;
    if !share.is_finite() || *share < 0.0 {
        return Err(Error::failed(format!("it gave {share:.3} as a share of the wall time")));
    }
    validate_text("title", title)?;
    validate_text("evidence", evidence)?;
    validate_text("advice", advice)?;
    command.iter().try_for_each(|command| validate_text("command", command))
}

fn validate_text(what: &str, text: &str) -> Result<()> {
    match text.trim().is_empty() {
        true => Err(Error::failed(format!("its {what} is empty"))),
        false if text.len() > Finding::MAX_BYTES => {
            Err(Error::failed(format!("its {what} has over {} bytes", Finding::MAX_BYTES)))
        }
        false => Ok(()),
    }
}
