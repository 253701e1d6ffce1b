//! The mean of the ranks' hot loops. Ranks of one program have them at the same addresses.

use std::collections::BTreeMap;

use perfrig_sdk::account::{Build, HotCode, Loop, Unoptimised};

const MOST_KEPT: usize = 30;
/// While ranks are added.
const MOST_HELD: usize = 10_000;

/// A rank's samples decide some of what it says of a loop, so the heaviest rank's word counts.
/// Each sum has that rank's seconds beside it.
#[derive(Default)]
pub struct CodeSum {
    all: Option<HotCode>,
    loops: BTreeMap<(String, Build, u64), (Loop, f64)>,
    unoptimised: BTreeMap<(String, Build), (Unoptimised, f64)>,
}

impl CodeSum {
    pub fn add(&mut self, mut code: HotCode) {
        std::mem::take(&mut code.loops).into_iter().for_each(|it| self.add_loop(it));
        std::mem::take(&mut code.unoptimised).into_iter().for_each(|it| self.add_unoptimised(it));
        let all = self.all.get_or_insert_with(|| code.clone());
        all.cpu_vector_bits = all.cpu_vector_bits.min(code.cpu_vector_bits);
    }

    fn add_loop(&mut self, mut other: Loop) {
        let key = (other.place.program.clone(), other.build.clone(), other.address);
        if self.loops.len() >= MOST_HELD && !self.loops.contains_key(&key) {
            return;
        }
        let (sum, most) = self.loops.entry(key).or_default();
        if other.seconds > *most {
            *most = other.seconds;
            std::mem::swap(sum, &mut other);
        }
        sum.seconds += other.seconds;
        sum.samples = sum.samples.saturating_add(other.samples);
        if let (Some(sum), Some(other)) = (&mut sum.bottleneck, other.bottleneck)
            && (sum.slowness, sum.place.line) == (other.slowness, other.place.line)
        {
            sum.seconds += other.seconds;
        }
    }

    fn add_unoptimised(&mut self, mut other: Unoptimised) {
        let key = (other.place.program.clone(), other.build.clone());
        if self.unoptimised.len() >= MOST_HELD && !self.unoptimised.contains_key(&key) {
            return;
        }
        let (sum, most) = self.unoptimised.entry(key).or_default();
        if other.seconds > *most {
            *most = other.seconds;
            std::mem::swap(sum, &mut other);
        }
        sum.seconds += other.seconds;
        sum.lasting_seconds += other.lasting_seconds;
        sum.samples = sum.samples.saturating_add(other.samples);
    }

    /// Seconds are multiplied by the `factor`.
    pub fn finish(self, factor: f64) -> Option<HotCode> {
        let mut all = self.all?;
        all.loops = self.loops.into_values().map(|(sum, _)| sum).collect();
        all.loops.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        all.loops.truncate(MOST_KEPT);
        for sum in &mut all.loops {
            sum.seconds *= factor;
            sum.bottleneck.iter_mut().for_each(|it| it.seconds *= factor);
        }
        all.unoptimised = self.unoptimised.into_values().map(|(sum, _)| sum).collect();
        all.unoptimised.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        all.unoptimised.truncate(MOST_KEPT);
        for sum in &mut all.unoptimised {
            (sum.seconds, sum.lasting_seconds) =
                (sum.seconds * factor, sum.lasting_seconds * factor);
        }
        Some(all)
    }
}
