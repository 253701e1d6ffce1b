//! What the checks of OpenMP share.

use perfrig_sdk::account::Activity;
use perfrig_sdk::check::{CannotTell, Evidence, Finding};
use perfrig_sdk::parallel::{Barrier, OpenMp};

use crate::group::Stake;
use crate::times::Times;

/// With less work between two meetings, a team cannot be even, and does not pay for meeting.
pub const TINY_SECONDS: f64 = 25e-6;

pub struct Teams<'a> {
    pub times: Times<'a>,
    pub team: &'a OpenMp,
}

impl<'a> Teams<'a> {
    pub fn new(evidence: &'a Evidence) -> Result<Self, CannotTell> {
        let team = evidence.openmp.as_ref().ok_or("it needs OpenMP teams of several threads")?;
        Ok(Self { times: Times::new(evidence)?, team })
    }

    /// The mean seconds of something that all ranks together have done `count` times.
    pub fn each(&self, seconds: f64, count: u64) -> f64 {
        let ranks = self.times.evidence.mpi.as_ref().map_or(0, |mpi| mpi.ranks);
        seconds * self.times.ranks().max(ranks.into()) / count.max(1) as f64
    }

    pub fn is_tiny(&self, barrier: &Barrier) -> bool {
        self.each(barrier.longest_seconds - barrier.waiting_seconds, barrier.count) < TINY_SECONDS
    }

    /// The account does not tell the causes of OpenMP's time apart, so it has all of that.
    pub fn finding(&self, seconds: f64, title: String, text: String, advice: String) -> Finding {
        let mut stake = Stake::default();
        stake.add(seconds, &self.times.select(|entry| entry.activity == Activity::OpenMp));
        let mut finding = self.times.finding(stake, title, text, advice);
        // Each part is measured by itself. Only a thread that is blocked can be behind one.
        let blocked = self
            .times
            .waits()
            .filter(|it| !matches!(it.activity, Activity::OpenMp | Activity::Mpi));
        finding.is_no_symptom = blocked
            .sum(|entry| entry.elapsed_seconds.min(entry.seconds * self.times.account.workers))
            < 0.5 * seconds;
        finding
    }
}
