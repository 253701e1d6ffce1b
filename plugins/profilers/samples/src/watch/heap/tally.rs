//! What each call path holds now, and what it held at the peak.

use std::collections::HashMap;

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub allocated: f64,
    /// The same, but only the touched part of large mappings. Those are often just reserved.
    pub expected: f64,
    /// Only the part of all large blocks that was seen to be touched.
    pub touched: f64,
    pub mapped: f64,
    pub blocks: f64,
    pub variance: f64,
}

impl Amount {
    pub fn add(&mut self, other: &Self, factor: f64) {
        self.allocated += factor * other.allocated;
        self.expected += factor * other.expected;
        self.touched += factor * other.touched;
        self.mapped += factor * other.mapped;
        self.blocks += factor * other.blocks;
        self.variance += factor * other.variance;
    }
}

/// A node of the tree of stacks. `None` is for blocks without a stack.
pub type Holder = Option<u32>;

#[derive(Default)]
struct Peak {
    bytes: f64,
    time: u64,
    /// What those held then who have changed since. So a new peak needs no copy.
    before: HashMap<Holder, Amount>,
}

#[derive(Default)]
pub struct Tally {
    pub now: HashMap<Holder, Amount>,
    pub total: Amount,
    /// Of [`Amount::expected`], and of [`Amount::touched`].
    peaks: [Peak; 2],
}

impl Tally {
    pub fn add(&mut self, holder: Holder, amount: &Amount, factor: f64, time: u64) {
        let own = self.now.entry(holder).or_default();
        self.total.add(amount, factor);
        for (peak, bytes) in self.peaks.iter_mut().zip([self.total.expected, self.total.touched]) {
            if bytes > peak.bytes {
                *peak = Peak { bytes, time, before: HashMap::new() };
            } else {
                peak.before.entry(holder).or_insert(*own);
            }
        }
        own.add(amount, factor);
    }

    /// When it was, and who held what. If far more was allocated than was ever `resident`, it is the
    /// peak of what was touched, which is then also what is [`Amount::expected`].
    pub fn peak(&self, resident: u64) -> Option<(u64, Vec<(Holder, Amount)>)> {
        let is_reserved = self.peaks[0].bytes > 1.25 * resident as f64;
        let peak = &self.peaks[usize::from(is_reserved && self.peaks[1].bytes > 0.0)];
        let then = self.now.iter().map(|(holder, now)| {
            let then = *peak.before.get(holder).unwrap_or(now);
            (
                *holder,
                Amount { expected: if is_reserved { then.touched } else { then.expected }, ..then },
            )
        });
        (peak.bytes > 0.0)
            .then(|| (peak.time, then.filter(|(_, it)| it.allocated >= 1.0).collect()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn of(allocated: f64, touched: f64) -> Amount {
        Amount { allocated, expected: allocated, touched, ..Amount::default() }
    }

    proptest! {
        #[test]
        fn the_peak_is_what_a_copy_at_each_step_would_give(steps in prop::collection::vec((0..5u32, 0..40u32), 1..60)) {
            let (mut tally, mut held, mut best) = (Tally::default(), [0.0; 5], [0.0; 5]);
            for (holder, bytes) in steps {
                let change = f64::from(bytes) - std::mem::replace(&mut held[holder as usize], bytes.into());
                tally.add(Some(holder), &of(change, change), 1.0, 0);
                if held.iter().sum::<f64>() > best.iter().sum() {
                    best = held;
                }
            }
            let mut found = [0.0; 5];
            for (holder, amount) in tally.peak(1000).unwrap_or_default().1 {
                found[holder.unwrap() as usize] = amount.expected;
            }
            prop_assert_eq!(found, best);
        }
    }

    #[test]
    fn memory_that_was_never_touched_makes_no_peak() {
        let mut tally = Tally::default();
        tally.add(Some(1), &of(1000.0, 0.0), 1.0, 1);
        tally.add(Some(1), &of(1000.0, 0.0), -1.0, 2);
        tally.add(Some(2), &of(50.0, 50.0), 1.0, 3);
        assert_eq!(tally.peak(60), Some((3, vec![(Some(2), of(50.0, 50.0))])));
    }
}
