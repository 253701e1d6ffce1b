//! What held a run back. Each check finds its fault, finds none, or says why it cannot tell.

mod arithmetic;
mod cpus;
mod gpu;
mod io;
mod memory;
mod nodes;
mod parallel;

use perfrig_experiment::CallPaths;
use serde::Serialize;

pub use self::cpus::most_taken;
use crate::calls::{Efficiency, Parallel};
use crate::commands::Commands;
use crate::format::{percent, quantity};
use crate::summary::Counters;
use crate::usage::Usage;

/// A shorter run is mostly its own start.
pub const SHORTEST_SECONDS: f64 = 0.5;
/// Past this share of the wall time, the overhead changes which function seems heaviest.
pub const DISTORTING: f64 = 0.1;

#[derive(Debug, Serialize)]
pub struct Finding {
    /// The name of the check.
    pub check: &'static str,
    pub title: String,
    pub evidence: String,
    pub advice: String,
    pub command: String,
    /// About the share of the run that is at stake. Above 1 for what must be dealt with first.
    #[serde(skip)]
    weight: f64,
}

impl Finding {
    fn new(weight: f64, title: impl Into<String>, evidence: String) -> Self {
        let (advice, command) = Default::default();
        Self { check: "", title: title.into(), evidence, advice, command, weight }
    }

    fn next(self, advice: impl Into<String>, command: String) -> Judgement {
        Ok(Some(Self { advice: advice.into(), command, ..self }))
    }
}

/// The error says why the data does not tell.
type Judgement = Result<Option<Finding>, String>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Found,
    Fine,
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    #[serde(skip)]
    pub label: &'static str,
    pub result: Answer,
    /// Set if the result is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

pub struct Evidence<'a> {
    pub seconds: f64,
    pub usage: Option<&'a Usage>,
    pub call_paths: Option<&'a CallPaths>,
    pub parallel: Option<&'a Result<Parallel, String>>,
    /// Each group with the CPU time of its pass.
    pub counters: Vec<(&'a Counters, Option<f64>)>,
    pub is_partial: bool,
    pub has_failed: bool,
    pub commands: &'a Commands,
}

type Judge = fn(&Evidence) -> Judgement;

const CHECKS: [(&str, &str, Judge); 12] = [
    ("overhead", "Measurement overhead", overhead),
    ("memory_limit", "Memory near its limit", memory::near_limit),
    ("crowded", "Threads on too few CPUs", cpus::crowded),
    ("contention", "CPUs taken by other work", cpus::contended),
    ("idle_cores", "Idle cores", cpus::idle),
    ("imbalance", "Load imbalance", parallel::imbalance),
    ("mpi", "Time in MPI", parallel::mpi),
    ("io", "Waiting for I/O", io::bound),
    ("idle_gpu", "Idle GPUs", gpu::idle),
    ("scalar", "Scalar arithmetic", arithmetic::scalar),
    ("outlier", "Outlying nodes", nodes::outlier),
    ("memory_request", "Memory far below the request", memory::below_request),
];

impl Evidence<'_> {
    /// The findings come weightiest first.
    pub fn judge(&self) -> (Vec<Finding>, Vec<Check>) {
        let (mut findings, mut checks) = (Vec::new(), Vec::new());
        for (name, label, judge) in CHECKS {
            let judgement = match self.obstacle() {
                // What came close to the limit did so whatever else is missing.
                Some(why) if name == "memory_limit" => {
                    judge(self).and_then(|found| found.map(Some).ok_or(why.into()))
                }
                Some(why) => Err(why.into()),
                None => judge(self),
            };
            let (result, reason) = match judgement {
                Ok(Some(finding)) => {
                    findings.push(Finding { check: name, ..finding });
                    (Answer::Found, None)
                }
                Ok(None) => (Answer::Fine, None),
                Err(why) => (Answer::Unknown, Some(why)),
            };
            checks.push(Check { name, label, result, reason });
        }
        findings.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        (findings, checks)
    }

    fn obstacle(&self) -> Option<&'static str> {
        let is_short = self.seconds < SHORTEST_SECONDS;
        let partial = self.is_partial.then_some("the measurement is partial");
        partial.or(is_short.then_some("the run is too short"))
    }

    fn usage(&self) -> Result<&Usage, String> {
        self.usage.ok_or_else(|| "it needs the time series of the tasks".into())
    }

    fn overhead_share(&self) -> Option<f64> {
        // The overhead is CPU time, which other work stretches like the rest.
        let taken = self.usage.and_then(most_taken).map_or(0.0, |it| it.0);
        self.call_paths.map(|it| (it.overhead_seconds / ((1.0 - taken) * self.seconds)).min(1.0))
    }

    /// A thread that lacks a CPU makes the others wait, however good the program is.
    fn had_cpus(&self) -> Result<(), String> {
        let is_crowded = cpus::crowded(self).is_ok_and(|it| it.is_some());
        match is_crowded || self.usage.and_then(most_taken).is_some() {
            true => {
                Err("threads waited for CPUs, which distorts their waits for each other".into())
            }
            false => Ok(()),
        }
    }

    /// Those that the times can bear.
    pub fn efficiency(&self) -> Option<Efficiency> {
        let all = self.parallel().ok()?.efficiency;
        let balance = Efficiency { parallel: None, communication: None, ..all };
        Some(if self.had_cpus().is_ok() { all } else { balance })
    }

    /// The ranks and threads, if the profile's times can be trusted.
    fn parallel(&self) -> Result<&Parallel, String> {
        self.obstacle().map_or(Ok(()), Err)?;
        let parallel = self.parallel.ok_or("it needs a call-path profile")?.as_ref()?;
        // Samples hold CPU times, so their useful times are good even then.
        if !parallel.is_sampled {
            self.had_cpus()?;
        }
        match self.overhead_share().is_some_and(|share| share > DISTORTING) {
            true => Err("the measurement's overhead distorts the profile".into()),
            false => Ok(parallel),
        }
    }
}

fn overhead(evidence: &Evidence) -> Judgement {
    let is_counted = |(it, _): &(&CallPaths, f64)| it.samples.is_none();
    let (paths, share) = (evidence.call_paths.zip(evidence.overhead_share()).filter(is_counted))
        .ok_or("it is estimated only for an instrumented program")?;
    if share <= DISTORTING {
        return Ok(None);
    }
    let basis = if paths.calibrated { "" } else { ", at an assumed cost for a visit" };
    let text = format!(
        "Recording calls took about {}, which is {} of the time that the program ran{basis}. \
         Small, frequent functions look heavier than they are.",
        quantity(paths.overhead_seconds, "s"),
        percent(share),
    );
    Finding::new(3.0, "The measurement distorts the times", text)
        .next("Filter those functions out, and measure again.", evidence.commands.filter())
}
