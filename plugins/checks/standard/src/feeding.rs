//! How a job's processes keep their GPUs at work. Times are the mean of one process.

use perfrig_sdk::account::{Activity, Entry, GpuCall, GpuCalls, GpuWork, Pause, Place};
use perfrig_sdk::check::{CannotTell, Evidence, Finding};
use perfrig_settings::format::percent;

use crate::gpu_use::{Busy, busy_seconds};
use crate::group::{Stake, heaviest};
use crate::times::Times;
use crate::words::is_own_code;

/// The driver's samples of a GPU's use are too coarse for less.
const LEAST_SECONDS: f64 = 1.0;
/// A copy of less takes its time for the call, and not for its bytes.
const LEAST_BULK_BYTES: u64 = 256 << 10;
/// A copy that seems slower has also waited for a kernel.
const LEAST_BYTES_A_SECOND: f64 = 3e9;
/// With fewer calls, they are not those of a loop's steps.
pub const FEWEST_STEPS: f64 = 10.0;
const COPIES: [GpuCall; 2] = [GpuCall::ToGpu, GpuCall::ToHost];

pub struct Feeding<'a> {
    pub times: Times<'a>,
    pub work: &'a GpuWork,
    /// From the first call to the last.
    pub window: f64,
    /// In which the busiest GPU was in use. Unless `is_timed`, that is by the driver's samples, which
    /// count copies too, and the gap between two close kernels.
    pub busy: f64,
    pub is_timed: bool,
}

fn is_bulk(calls: &GpuCalls) -> bool {
    COPIES.contains(&calls.kind) && calls.bytes >= LEAST_BULK_BYTES.saturating_mul(calls.count)
}

/// The least that the copies have taken in all processes: 0 if they neither block nor were timed.
pub fn transfer_seconds(calls: &GpuCalls) -> f64 {
    let blocked = calls.copying_seconds.map(|it| it.min(calls.bytes as f64 / LEAST_BYTES_A_SECOND));
    blocked.into_iter().chain(calls.gpu_seconds).fold(0.0, f64::max)
}

impl<'a> Feeding<'a> {
    pub fn new(evidence: &'a Evidence) -> Result<Self, CannotTell> {
        let mut times = Times::new(evidence)?;
        let work = times.account.gpu.as_ref().filter(|work| work.used_gpus > 0);
        let work = work.ok_or("it is for programs that launch kernels with CUDA")?;
        let window = work.seconds / f64::from(work.processes.max(1));
        if window < LEAST_SECONDS {
            return Err("the GPU was used for under a second".into());
        }
        let Busy { most: busy, is_timed, .. } =
            busy_seconds(evidence).ok_or("it needs the time in which the GPUs were in use")?;
        times.most_saved = f64::INFINITY;
        Ok(Self { times, work, window, busy: busy.min(window), is_timed })
    }

    pub fn each(&self, sum: f64) -> f64 {
        sum / f64::from(self.work.processes.max(1))
    }

    pub fn pauses(&self, is_wanted: impl Fn(&Pause) -> bool) -> f64 {
        self.each(self.work.pauses.iter().filter(|it| is_wanted(it)).map(|it| it.seconds).sum())
    }

    pub fn idle(&self) -> f64 {
        self.window - self.busy
    }

    /// The least for which a GPU was idle while the process made one call after another.
    pub fn idle_between_calls(&self) -> f64 {
        (self.idle() - self.pauses(|_| true)).max(0.0)
    }

    /// The calls that wait for the GPU, and move next to no data.
    pub fn waits(&self) -> impl Iterator<Item = &'a GpuCalls> + Clone {
        let is_small_copy = |it: &GpuCalls| it.copying_seconds.is_some() && !is_bulk(it);
        self.work.calls.iter().filter(move |it| it.kind == GpuCall::Wait || is_small_copy(it))
    }

    /// The large copies between host and GPU, each with its `transfer_seconds`.
    pub fn transfers(&self) -> impl Iterator<Item = (&'a GpuCalls, f64)> + Clone {
        self.work.calls.iter().filter(|it| is_bulk(it)).map(|it| (it, transfer_seconds(it)))
    }

    /// Those of the calls whose place is known that weigh most.
    pub fn main(
        all: impl Iterator<Item = &'a GpuCalls>,
        weight: impl Fn(&GpuCalls) -> f64,
    ) -> Option<&'a GpuCalls> {
        heaviest(all.filter(|it| !it.place.program.is_empty()), |it| weight(it))
    }

    /// As in `The GPU works for 12% of the 8.1 s from the first call of CUDA to the last.`
    fn use_in_words(&self) -> String {
        let (share, window) = (percent(self.busy / self.window), self.window);
        let what = if self.is_timed { "Kernels run" } else { "The GPU works" };
        format!("{what} for {share} of the {window:.1} s from the first call of CUDA to the last.")
    }

    /// `None` if too little is at stake. It accounts for the entries that `is_explained` accepts.
    pub fn finding(
        &self,
        seconds: f64,
        is_explained: impl Fn(&Entry) -> bool,
        [title, text, advice]: [String; 3],
        place: &Place,
    ) -> Option<Finding> {
        let (mut stake, seconds) = (Stake::default(), self.times.on_cpus(seconds));
        // OpenMP's idle threads spin meanwhile, and so take a part of the account.
        let is_idle = |it: &Entry| it.activity == Activity::OpenMp && !is_own_code(&it.place);
        stake.add(seconds, &self.times.select(|it| is_explained(it) || is_idle(it)));
        let text = format!("{} {text}{}", self.use_in_words(), self.times.line_hint([place]));
        self.times.matters(seconds).then(|| self.times.finding(stake, title, text, advice))
    }
}
