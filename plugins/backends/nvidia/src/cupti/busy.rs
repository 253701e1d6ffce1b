//! For how long anything ran on a GPU, whose streams may overlap.

use std::collections::BTreeMap;
use std::ops::Range;

/// Records come nearly in order, so only the latest spans can still be overlapped.
const MOST_HELD: usize = 200_000;

#[derive(Default)]
pub struct Busy {
    /// The end of each, by its start. None touches another.
    spans: BTreeMap<u64, u64>,
    pub nanoseconds: u64,
}

impl Busy {
    pub fn add(&mut self, Range { mut start, mut end }: Range<u64>) {
        while let Some((&from, &to)) =
            self.spans.range(..=end).next_back().filter(|(_, to)| **to >= start)
        {
            (start, end) = (start.min(from), end.max(to));
            self.spans.remove(&from);
            self.nanoseconds -= to - from;
        }
        self.spans.insert(start, end);
        self.nanoseconds = self.nanoseconds.saturating_add(end - start);
        if self.spans.len() > MOST_HELD {
            self.spans.pop_first();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_moment_counts_once(spans in prop::collection::vec((0..200u64, 0..30u64), 0..40)) {
            let mut busy = Busy::default();
            spans.iter().for_each(|(start, length)| busy.add(*start..start + length));
            let is_busy = |at: &u64| spans.iter().any(|(start, length)| (*start..start + length).contains(at));
            prop_assert_eq!(busy.nanoseconds, (0..230).filter(is_busy).count() as u64);
        }
    }
}
