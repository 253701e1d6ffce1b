use std::collections::HashMap;

/// Adds up how much `N` counters have grown on each of a changing set of devices.
///
/// Call [`Tally::update`] for each device, then [`Tally::end_round`]. A device that turns up
/// after the first round is new, so its counters count from zero.
#[derive(Debug)]
pub struct Tally<const N: usize> {
    latest: HashMap<String, [u64; N]>,
    grown: [u64; N],
    started: bool,
    seen: usize,
    lost_counts: bool,
}

impl<const N: usize> Default for Tally<N> {
    fn default() -> Self {
        Self { latest: HashMap::new(), grown: [0; N], started: false, seen: 0, lost_counts: false }
    }
}

impl<const N: usize> Tally<N> {
    /// Takes one device's present readings.
    pub fn update(&mut self, device: &str, now: [u64; N]) {
        self.seen += 1;
        let mut before = match self.latest.get_mut(device) {
            // Drivers give zeros while a device restarts, and may then go on with the old counts.
            Some(latest) if now == [0; N] => {
                self.lost_counts |= *latest != now;
                return;
            }
            Some(latest) => std::mem::replace(latest, now),
            None => {
                self.latest.insert(device.into(), now);
                if self.started { [0; N] } else { now }
            }
        };
        if before.iter().zip(now).any(|(before, now)| now < *before) {
            self.lost_counts = true;
            // Whether it was a reset or a narrow counter's wrap, it has grown by at least `now`.
            before.iter_mut().zip(now).filter(|(was, now)| now < was).for_each(|(was, _)| *was = 0);
        }
        for (grown, (before, now)) in self.grown.iter_mut().zip(before.into_iter().zip(now)) {
            *grown = grown.saturating_add(now - before);
        }
    }

    /// Keeps a device that turns up with a past of its own from counting from zero.
    pub fn adopt(&mut self, device: &str, now: [u64; N]) {
        self.latest.entry(device.into()).or_insert(now);
    }

    /// Ends a round in which every device could be read, and gives the growth since the first.
    pub fn end_round(&mut self) -> [u64; N] {
        self.lost_counts |= std::mem::take(&mut self.seen) < self.latest.len();
        self.started = true;
        self.grown
    }

    /// Why the growth may be too low, if it may.
    pub fn caveat(&self) -> Option<&'static str> {
        self.lost_counts.then_some("a lower bound: a counter was reset or a device went away")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round(tally: &mut Tally<1>, devices: &[(&str, u64)]) -> u64 {
        devices.iter().for_each(|(name, count)| tally.update(name, [*count]));
        tally.end_round()[0]
    }

    #[test]
    fn a_new_device_counts_from_zero() {
        let mut tally = Tally::default();
        assert_eq!(round(&mut tally, &[("a", 1000)]), 0);
        assert_eq!(round(&mut tally, &[("a", 1010), ("b", 5)]), 15);
        assert_eq!(tally.caveat(), None);
    }

    #[test]
    fn a_reset_or_a_lost_device_makes_a_lower_bound() {
        for (last, grown) in [(&[("a", 3), ("b", 9)][..], 3), (&[("a", 1002)], 2)] {
            let mut tally = Tally::default();
            round(&mut tally, &[("a", 1000), ("b", 9)]);
            assert_eq!(round(&mut tally, last), grown);
            assert!(tally.caveat().is_some());
        }
    }
}
