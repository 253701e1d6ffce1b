//! Divides the time in MPI among its causes, so that each check takes only its own part.

use perfrig_sdk::account::{Activity, Cause};
use perfrig_sdk::check::{CannotTell, Evidence};
use perfrig_sdk::parallel::{Mpi, MpiCall};
use perfrig_settings::format::percent;

use crate::group::{Stake, heaviest, is_work};
use crate::times::Times;
use crate::words::{by_function, doing, function, in_call};

/// Up to this size, a message costs about as much as an empty one.
pub const TINY_BYTES: f64 = 1024.0;
/// For each rank and second. Fewer calls cannot cost a tenth of the run by their number.
const LEAST_RATE: f64 = 500.0;

pub struct Ranks<'a> {
    pub times: Times<'a>,
    pub mpi: &'a Mpi,
}

impl<'a> Ranks<'a> {
    pub fn new(evidence: &'a Evidence) -> Result<Self, CannotTell> {
        let mpi = evidence.mpi.as_ref().filter(|mpi| mpi.ranks > 1);
        let mpi = mpi.ok_or("it needs the calls of several MPI ranks")?;
        if mpi.threads > 1 {
            return Err(
                "several threads of a rank call MPI, and some may be meant to wait there".into()
            );
        }
        Ok(Self { times: Times::new(evidence)?, mpi })
    }

    /// The waiting that the busiest rank's excess of work explains.
    pub fn uneven_seconds(&self) -> f64 {
        let load = &self.mpi.load;
        let waited = self.mpi.time.waiting_seconds + self.mpi.time.other_seconds;
        (load.most_seconds - load.mean_seconds).clamp(0.0, waited.max(0.0))
    }

    /// The frequent calls that move few bytes.
    pub fn tiny_calls(&self) -> impl Iterator<Item = &'a MpiCall> {
        let seconds = self.times.seconds_of(1.0).min(self.mpi.seconds);
        self.mpi.calls.iter().filter(move |call| {
            let count = call.count.saturating_sub(call.polls) as f64;
            let bytes =
                call.bytes_sent.zip(call.bytes_received).map(|(sent, received)| sent.max(received));
            count >= LEAST_RATE * seconds.max(0.5) * f64::from(self.mpi.ranks)
                && bytes.is_some_and(|bytes| bytes as f64 <= TINY_BYTES * count)
                && call.time.other_seconds == 0.0
        })
    }

    /// Their transfer, and the part of their waiting in which the other rank was in transfer too.
    pub fn tiny_seconds(&self) -> [f64; 2] {
        let (transfer, waiting) =
            self.tiny_calls().fold((0.0, 0.0), |(transfer, waiting), call| {
                (transfer + call.time.transfer_seconds, waiting + call.time.waiting_seconds)
            });
        let (transfer, waiting) = (self.times.on_cpus(transfer), self.own_waiting().min(waiting));
        [transfer, waiting * transfer / (transfer + self.mpi.load.mean_seconds).max(1e-9)]
    }

    /// The call with the most waiting.
    pub fn longest_wait(&self) -> Option<&'a MpiCall> {
        heaviest(&self.mpi.calls, |call| call.time.waiting_seconds)
            .filter(|it| it.time.waiting_seconds > 0.0)
    }

    /// The waiting as it would be on CPUs of their own.
    pub fn own_waiting(&self) -> f64 {
        let uneven: f64 = self.mpi.calls.iter().map(|call| call.uneven_seconds).sum();
        self.times.surely_own(self.mpi.time.waiting_seconds, self.mpi.ranks).max(uneven)
    }

    pub fn stake(&self, seconds: f64) -> Stake {
        let (mut stake, ended) =
            (Stake::default(), self.times.select(|it| it.activity == Activity::Ended));
        stake.add(seconds, &self.times.in_mpi().joined(&ended));
        stake
    }

    /// A sentence on how long the ranks wait, and that much of it is in `call`.
    pub fn who_waits(&self, call: &MpiCall) -> String {
        let (waiting, at) = (self.mpi.time.waiting_seconds, in_call(&by_function(&call.place)));
        let part =
            if call.time.waiting_seconds > 0.5 * waiting { "most" } else { "the largest part" };
        let share = percent((waiting / self.times.wall).min(1.0));
        format!("The ranks wait for {share} of the run on average, {part} of it {at}.")
    }
}

/// As in `in solve (app.c:40)`, or `sleeping in usleep, called from save (io.c:9)`.
pub fn work_at(cause: &Cause) -> String {
    if is_work(cause.activity) { format!("in {}", function(&cause.place)) } else { doing(cause) }
}
