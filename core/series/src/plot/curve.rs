//! Any number of samples in a bounded number of slots, with their peaks kept.

use std::collections::BTreeMap;

const MOST_SLOTS: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub seconds: f64,
    pub value: f64,
    /// `false` at the start, and after a time in which nothing was measured.
    pub is_joined: bool,
}

/// Each extreme has its value and its time.
#[derive(Clone, Copy)]
struct Slot {
    low: (f64, f64),
    high: (f64, f64),
    sum: (f64, f64),
    count: f64,
}

fn join(a: Option<Slot>, b: Option<Slot>) -> Option<Slot> {
    let (Some(a), Some(b)) = (a, b) else { return a.or(b) };
    let low = if b.low.0 < a.low.0 { b.low } else { a.low };
    let high = if b.high.0 > a.high.0 { b.high } else { a.high };
    Some(Slot { low, high, sum: (a.sum.0 + b.sum.0, a.sum.1 + b.sum.1), count: a.count + b.count })
}

#[derive(Default)]
pub(super) struct Curve {
    /// A slot spans 2^`scale` milliseconds. `None` has only rows in which nothing was measured.
    slots: BTreeMap<u64, Option<Slot>>,
    scale: u32,
}

impl Curve {
    pub fn add(&mut self, seconds: f64, value: Option<f64>) {
        let sample = value.map(|value| (value, seconds));
        let sample = sample.map(|only| Slot { low: only, high: only, sum: only, count: 1.0 });
        let slot = self.slots.entry((seconds * 1e3) as u64 >> self.scale).or_default();
        *slot = join(*slot, sample);
        while self.slots.len() > MOST_SLOTS {
            self.scale += 1;
            for (key, old) in std::mem::take(&mut self.slots) {
                let slot = self.slots.entry(key / 2).or_default();
                *slot = join(*slot, old);
            }
        }
    }

    fn points<const N: usize>(&self, of: impl Fn(&Slot) -> [(f64, f64); N]) -> Vec<Point> {
        let (mut points, mut is_joined) = (Vec::new(), false);
        for slot in self.slots.values() {
            for (value, seconds) in slot.iter().flat_map(&of) {
                points.push(Point { seconds, value, is_joined });
                is_joined = true;
            }
            is_joined &= slot.is_some();
        }
        points.dedup_by(|b, a| (a.seconds, a.value) == (b.seconds, b.value));
        points
    }

    /// One line through the lowest and the highest sample of each slot.
    pub fn extremes(&self) -> Vec<Point> {
        self.points(
            |&Slot { low, high, .. }| if low.1 < high.1 { [low, high] } else { [high, low] },
        )
    }

    /// The highest, the lowest and the mean, as a line each.
    pub fn spread(&self) -> [Vec<Point>; 3] {
        let mean = |slot: &Slot| [(slot.sum.0 / slot.count, slot.sum.1 / slot.count)];
        [self.points(|slot| [slot.high]), self.points(|slot| [slot.low]), self.points(mean)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_curve_keeps_its_spike_and_its_gap() {
        let mut curve = Curve::default();
        for second in 0..100_000 {
            let value = if second == 77_777 { 900.0 } else { 5.0 };
            curve.add(second.into(), (!(20_000..30_000).contains(&second)).then_some(value));
        }
        let points = curve.extremes();
        assert!(points.len() <= 2 * MOST_SLOTS);
        assert!(points.iter().any(|point| (point.seconds, point.value) == (77_777.0, 900.0)));
        let starts: Vec<_> =
            points.iter().filter(|point| !point.is_joined).map(|point| point.seconds).collect();
        assert_eq!(starts, [0.0, 30_000.0]);
    }
}
