//! Charges the waiting at one line to the late ranks, and to what they did more of.

use std::collections::HashMap;

use perfrig_sdk::account::Cause;

use super::matching::Arrival;
use crate::record::Spot;
use crate::sums::{by_function, leaders};

/// Further ranks share the last entry.
const MOST_RANKS: usize = 4096;
const OTHERS: u32 = u32::MAX;
/// Fewer samples of the late ranks name no place. A look at a blocked thread counts for several.
const FEWEST_SAMPLES: f32 = 10.0;
const FEWEST_IN_STEP: usize = 4;
const USUAL_SECONDS: f32 = 0.01;

/// Seconds by rank, in bounded memory.
#[derive(Default)]
pub struct ByRank(HashMap<u32, f64>);

impl ByRank {
    pub fn add(&mut self, rank: u32, seconds: f64) {
        if self.0.len() >= MOST_RANKS && !self.0.contains_key(&rank) {
            // The lighter half goes, so that a heavy rank that comes late still gets in.
            let mut all = Vec::from_iter(self.0.drain());
            all.sort_by(|a, b| b.1.total_cmp(&a.1));
            let rest: f64 = all.drain(MOST_RANKS / 2..).map(|(_, seconds)| seconds).sum();
            self.0.extend(all);
            *self.0.entry(OTHERS).or_default() += rest;
        }
        *self.0.entry(rank).or_default() += seconds;
    }

    pub fn leaders(self) -> Vec<(u32, f64)> {
        leaders(self.0).into_iter().filter(|(rank, _)| *rank != OTHERS).collect()
    }
}

#[derive(Default)]
pub struct Blame {
    pub late_ranks: ByRank,
    /// The late ranks' seconds less the waiting ones', by the spot's number among all.
    spots: HashMap<u32, f64>,
    samples: f32,
    /// The same sum for long steps that end in a collective, over all of each step.
    pub excess: f64,
}

impl Blame {
    /// The samples' spots are numbers among all. Only the time since both met another rank counts.
    pub fn add(&mut self, waiter: &Arrival, late: &Arrival, weight: f64, is_collective: bool) {
        // In a shorter step, taking a sample may be what has made a rank late.
        let is_long = is_collective && late.samples.len() >= FEWEST_IN_STEP;
        let from = waiter.time.min(waiter.since.max(late.since));
        // Of a request that was made earlier, only the time is known.
        if late.since >= late.time {
            return;
        }
        for (side, sign) in [(late, 1.0), (waiter, -1.0)] {
            let all = side.samples.iter().filter(|_| is_long).map(|it| f64::from(it.seconds));
            self.excess += sign * weight * all.sum::<f64>();
            for sample in side.samples.iter().filter(|sample| sample.time >= from) {
                *self.spots.entry(sample.spot).or_default() +=
                    sign * weight * f64::from(sample.seconds);
                self.samples +=
                    if sign > 0.0 { (sample.seconds / USUAL_SECONDS).max(1.0) } else { 0.0 };
            }
        }
    }

    /// Divides `seconds` of waiting among its causes.
    pub fn causes(&self, spots: &[Spot], seconds: f64) -> Vec<Cause> {
        let amounts = self.spots.iter().filter(|_| self.samples >= FEWEST_SAMPLES);
        let mut causes = by_function(amounts.filter_map(|(spot, amount)| {
            let (activity, place) = spots.get(*spot as usize)?;
            Some((*activity, place, *amount))
        }));
        let sum: f64 = causes.iter().map(|cause| cause.thread_seconds).sum();
        causes.iter_mut().for_each(|cause| cause.thread_seconds *= seconds / sum);
        causes.retain(|cause| cause.thread_seconds > 0.05 * seconds);
        causes
    }
}
