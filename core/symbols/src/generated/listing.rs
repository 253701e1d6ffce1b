//! Which function each address of a process holds, by the latest that a file has said.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::code::Code;

#[derive(Clone, Debug)]
pub struct Listed {
    pub start: u64,
    pub code: Arc<Code>,
    /// It was listed at some time between these two.
    pub earliest: u64,
    pub latest: u64,
    /// Whether it has taken the place of a function with another name.
    pub has_replaced: bool,
}

/// No two of its functions overlap.
#[derive(Clone, Default)]
pub struct Listing {
    by_start: BTreeMap<u64, Listed>,
    bytes: usize,
}

impl Listing {
    pub fn find(&self, address: u64) -> Option<&Listed> {
        let (start, listed) = self.by_start.range(..=address).next_back()?;
        listed.code.range(*start).contains(&address).then_some(listed)
    }

    /// A function that it overlaps has been freed, and so goes as a whole. `None` if it is empty.
    pub fn add(&mut self, start: u64, code: Arc<Code>, times: [u64; 2]) -> Option<&Listed> {
        let range = Some(code.range(start)).filter(|range| !range.is_empty())?;
        let mut has_replaced = false;
        while let Some((&at, old)) = self.by_start.range(..range.end).next_back()
            && old.code.range(at).end > start
        {
            has_replaced |= old.has_replaced || old.code.name != code.name;
            self.remove(at);
        }
        self.bytes += code.bytes();
        let listed = Listed { start, code, earliest: times[0], latest: times[1], has_replaced };
        Some(self.by_start.entry(start).or_insert(listed))
    }

    pub fn remove(&mut self, start: u64) -> Option<Arc<Code>> {
        let code = self.by_start.remove(&start)?.code;
        self.bytes -= code.bytes();
        Some(code)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_function_holds_until_a_later_one_overlaps_it(functions in prop::collection::vec((0..30u64, 0..9u64), 0..9)) {
            let (mut listing, mut expected) = (Listing::default(), [None; 40]);
            for (number, (start, size)) in (0..).zip(functions) {
                listing.add(start, Arc::new(Code { size, ..Code::default() }), [number; 2]);
                let range = start as usize..(start + size) as usize;
                let freed = expected[range.clone()].to_vec();
                expected = expected.map(|old| old.filter(|_| !freed.contains(&old)));
                expected[range].fill(Some(number));
            }
            for (address, expected) in (0..).zip(expected) {
                prop_assert_eq!(listing.find(address).map(|it| it.latest), expected);
            }
            (0..30).for_each(|start| drop(listing.remove(start)));
            prop_assert_eq!(listing.bytes(), 0);
        }
    }
}
