//! The part of a program's CPU time that counters have missed, and what that does to their counts.

use perfrig_sdk::{Count, Group, Scope};
use perfrig_settings::format::percent;

/// Past this share, what is left is only the wrapper that has started the program.
const ALL: f64 = 0.99;
/// Less would be shown as 0%.
const LEAST_SHARE: f64 = 0.005;
/// The kernel's account starts at the fork and ends after the exit, unlike a counter.
const SLACK_SECONDS: f64 = 0.01;
/// What the end of one process can take, and what each GiB of its memory adds.
const END_SECONDS: f64 = 1e-4;
const END_SECONDS_FOR_GIB: f64 = 0.1;

const UNFOLLOWED: &str = "the kernel counts nothing in a program that is setuid, has capabilities \
    or cannot be read, nor the end of a process";
const ELSEWHERE: &str = "the program ran on CPUs that are not measured";

/// A program's CPU time in seconds, as several accounts have it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CpuTimes {
    /// By the scheduler, which misses nothing.
    pub used: f64,
    /// The part of that in the kernel.
    pub system: f64,
    /// By a counter that follows the program on all CPUs.
    pub followed: f64,
    /// By counters that follow it on the measured CPUs.
    pub measured: f64,
    /// The most processes that can have ended while they were followed.
    pub ends: f64,
    /// The peak memory of the largest process.
    pub largest_gib: f64,
}

impl CpuTimes {
    /// Counters stop before a process frees its memory, which is no work of the program's.
    fn most_in_endings(&self) -> f64 {
        // Freeing costs about as much as building, which was followed.
        let large = (self.ends * self.largest_gib * END_SECONDS_FOR_GIB).min(2.0 * self.followed);
        // The kernel books all of a process as user time if it has lived through no tick.
        let short = (self.ends * END_SECONDS).min(0.5 * self.followed);
        self.system.min(0.2 * self.used + 0.05 + large) + short
    }
}

/// Shares of a program's CPU time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Missed {
    /// In processes that the kernel has kept counters from following.
    unfollowed: f64,
    /// On CPUs that were not measured.
    elsewhere: f64,
    /// The program was no more than a timer, as `sleep` is.
    was_idle: bool,
}

impl Missed {
    /// For a program that was never followed.
    pub(crate) const WHOLE: Self = Self { unfollowed: 1.0, elsewhere: 0.0, was_idle: false };

    pub(crate) fn of(times: CpuTimes) -> Self {
        let (CpuTimes { used, followed, measured, .. }, endings) = (times, times.most_in_endings());
        let is_unfollowed = used - followed - endings > SLACK_SECONDS.max(0.02 * used)
            || followed == 0.0 && used > 0.001;
        let whole = if is_unfollowed { used } else { followed };
        let share = |part: f64| Some(part / whole).filter(|share| *share >= LEAST_SHARE);
        Self {
            unfollowed: share(whole - followed).unwrap_or(0.0),
            elsewhere: share(followed - measured).unwrap_or(0.0),
            was_idle: whole < SLACK_SECONDS,
        }
    }

    /// What a count of this scope lacks. A CPU's counter sees all that runs on it.
    pub fn share(&self, scope: Scope) -> Option<f64> {
        let share = match scope {
            Scope::Task => self.unfollowed + self.elsewhere,
            Scope::Cpu if !self.was_idle => self.elsewhere,
            _ => 0.0,
        };
        Some(share).filter(|share| *share > 0.0)
    }

    /// The share with its causes, as in "40% of the CPU time was not counted, since ...".
    pub fn explain(&self, scope: Scope) -> Option<String> {
        let share = percent(self.share(scope)?);
        let unfollowed = (self.unfollowed > 0.0 && scope == Scope::Task).then_some(UNFOLLOWED);
        let causes: Vec<_> =
            unfollowed.into_iter().chain((self.elsewhere > 0.0).then_some(ELSEWHERE)).collect();
        Some(format!("{share} of the CPU time was not counted, since {}", causes.join(", and ")))
    }

    /// Why counters that follow the program have nothing to show, if so.
    pub(crate) fn why_absent(&self) -> Option<String> {
        self.share(Scope::Task).filter(|share| *share >= ALL).and(self.explain(Scope::Task))
    }

    /// Makes the counts absent that have followed next to nothing of the program.
    pub fn mark_absent(&self, group: &Group, counts: &mut [Count]) {
        let Some(why) = self.why_absent() else { return };
        for count in counts.iter_mut().filter(|count| follows_program(count, group)) {
            (count.raw, count.coverage, count.seconds) = (None, None, None);
            count.caveat = Some(why.clone());
        }
    }
}

/// Whether it is a count that perf_event has taken of the program. A backend may have other ways.
pub(crate) fn follows_program(count: &Count, group: &Group) -> bool {
    let is_perf = group.thread_events().any(|(event, _)| event.counter == count.counter);
    count.raw.is_some() && count.scope == Scope::Task && (is_perf || count.counter.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares([used, system, followed, measured]: [f64; 4]) -> [Option<f64>; 2] {
        let missed =
            Missed::of(CpuTimes { used, system, followed, measured, ..CpuTimes::default() });
        [Scope::Task, Scope::Cpu].map(|scope| missed.share(scope))
    }

    #[test]
    fn each_cause_costs_the_counts_that_it_concerns() {
        assert_eq!(shares([8.0, 0.0, 6.0, 2.0]), [Some(0.75), Some(0.5)]);
        assert_eq!(shares([8.0, 0.0, 7.0, 7.0]), [Some(0.125), None]);
        assert_eq!(shares([0.002, 0.0, 0.001, 0.0]), [Some(1.0), None]);
    }

    #[test]
    fn the_ends_of_processes_and_stolen_time_are_no_loss() {
        for times in [[8.0, 3.0, 7.0, 7.0], [0.008, 0.0, 0.001, 0.001], [1.0, 0.0, 2.0, 2.0]] {
            assert_eq!(shares(times), [None; 2], "{times:?}");
        }
        assert_eq!(shares([0.0; 4]), [None; 2]);
    }
}
