//! From the calls of a site that were matched to all its calls.
//!
//! A site's whole time is known. Transfer varies little from call to call, and waiting a lot. So the
//! transfer is scaled up, and what is left is waiting.

use perfrig_sdk::parallel::MpiTime;

use super::states::{Class, State, Waits};
use crate::record::Site;

/// A call costs about as much as moving so many bytes.
const BYTES_FOR_A_CALL: f64 = 16384.0;
/// Where the matched calls have less waiting, the scaling's own error would be most of it.
const LEAST_SHARE: f64 = 0.05;

/// Sums in which each call counts as often as it stands for.
#[derive(Clone, Copy, Default)]
pub struct Rate {
    seconds: f64,
    transfer: f64,
    units: f64,
}

impl Rate {
    pub fn add(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.transfer += other.transfer;
        self.units += other.units;
    }

    fn if_known(self) -> Option<Self> {
        (self.units > 0.0).then_some(self)
    }
}

#[derive(Clone, Default)]
pub struct Tally {
    /// Of the calls of which all parts were matched.
    count: u64,
    seconds: f64,
    bytes: u64,
    waits: Vec<(State, f64)>,
    pub rate: Rate,
    /// Of the others. Some of their waiting may look like transfer.
    rough_rate: Rate,
    /// The part of `seconds` whose waiting is not known.
    unknown: f64,
}

impl Tally {
    pub fn add(
        &mut self,
        seconds: f64,
        bytes: u64,
        weight: f64,
        waits: &[(State, f64)],
        is_partial: bool,
    ) {
        let transfer = seconds - waits.iter().map(|(_, seconds)| seconds).sum::<f64>();
        let units = weight * (bytes as f64 + BYTES_FOR_A_CALL);
        let own = Rate { seconds: weight * seconds, transfer: weight * transfer, units };
        if is_partial {
            return self.rough_rate.add(own);
        }
        self.rate.add(own);
        (self.count, self.seconds) = (self.count + 1, self.seconds + seconds);
        self.bytes = self.bytes.saturating_add(bytes);
        for (state, seconds) in waits {
            match self.waits.iter_mut().find(|(known, _)| known == state) {
                Some((_, sum)) => *sum += seconds,
                None => self.waits.push((*state, *seconds)),
            }
        }
    }

    pub fn add_unknown(&mut self, seconds: f64) {
        (self.count, self.seconds, self.unknown) =
            (self.count + 1, self.seconds + seconds, self.unknown + seconds);
    }

    /// `usual` is the rate of the same function at all sites.
    pub fn divide(&self, site: &Site, usual: Rate) -> (MpiTime, Waits) {
        let (mut time, mut waits) = (MpiTime::default(), Waits::default());
        waits[State::Polling as usize] = site.idle_seconds;
        self.waits.iter().for_each(|(state, seconds)| waits[*state as usize] += seconds);
        let class = Class::of(site);
        let count = site.visits.saturating_sub(site.idle_visits).saturating_sub(self.count);
        let rest = (site.seconds - site.idle_seconds - self.seconds).max(0.0);
        // A wait may be for any request, so another's rate suits it only if it has received something.
        let is_alike = !site.name.starts_with("MPI_Wait")
            || site.bytes.is_some_and(|[_, received]| received > 0);
        let rate = self
            .rate
            .if_known()
            .or(self.rough_rate.if_known())
            .or(usual.if_known().filter(|_| is_alike));
        time.other_seconds = self.unknown;
        match (class, rate) {
            (Class::MayWait(State::Finalize), _) | (Class::Immediate, _) => {}
            (Class::MayWait(_), _) if count == 0 => {}
            (Class::MayWait(likeliest), Some(rate)) => {
                let all = site.bytes.map_or(0, |[sent, received]| sent.saturating_add(received));
                let units = all.saturating_sub(self.bytes) as f64 + count as f64 * BYTES_FOR_A_CALL;
                let left = (rest - units * rate.transfer / rate.units).max(0.0);
                let share = (1.0 - rate.transfer / rate.seconds).max(0.0);
                let waiting =
                    if share < LEAST_SHARE && left < 0.5 * rest { share * rest } else { left };
                let known: f64 = self.waits.iter().map(|(_, seconds)| seconds).sum();
                for (state, seconds) in &self.waits {
                    waits[*state as usize] += waiting * seconds / known;
                }
                waits[likeliest as usize] += if self.waits.is_empty() { waiting } else { 0.0 };
            }
            (Class::MayWait(_) | Class::Other, _) => {
                time.other_seconds = site.seconds - site.idle_seconds
            }
            (Class::Start | Class::OpenMp, _) => return (time, waits),
        }
        time.waiting_seconds = waits.iter().sum();
        if class != Class::MayWait(State::Finalize) {
            time.transfer_seconds = (site.seconds - time.seconds()).max(0.0);
        }
        (time, waits)
    }
}
