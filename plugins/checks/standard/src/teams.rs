//! What the checks of OpenMP share.

use perfrig_sdk::account::Activity;
use perfrig_sdk::check::{CannotTell, Evidence};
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

    /// It is a symptom only if earlier findings leave too little of OpenMP's time for it.
    pub fn stake(&self, seconds: f64) -> Stake {
        let mut stake = Stake::default();
        stake.add(seconds, &self.times.select(|entry| entry.activity == Activity::OpenMp));
        stake
    }
}
