use super::Cell;

/// The least, greatest and sum of a column's cells. Integers are added exactly.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    integer: bool,
    pub count: u64,
    /// Each with the place that was given with it. The first wins a tie.
    least: (u64, usize),
    greatest: (u64, usize),
    whole_sum: u128,
    real_sum: f64,
}

impl Tally {
    pub fn new(integer: bool) -> Self {
        Self { integer, ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, word: u64, place: usize) {
        let (below, above) = if self.integer {
            self.whole_sum += u128::from(word);
            (word < self.least.0, word > self.greatest.0)
        } else {
            let value = f64::from_bits(word);
            self.real_sum += value;
            (value < f64::from_bits(self.least.0), value > f64::from_bits(self.greatest.0))
        };
        if below || self.count == 0 {
            self.least = (word, place);
        }
        if above || self.count == 0 {
            self.greatest = (word, place);
        }
        self.count += 1;
    }

    pub fn sum(&self) -> f64 {
        if self.integer { self.whole_sum as f64 } else { self.real_sum }
    }

    /// Those of the least and of the greatest.
    pub fn places(&self) -> [usize; 2] {
        [self.least.1, self.greatest.1]
    }

    /// The least, the greatest, the sum and the mean. All are 0 if nothing was added.
    pub fn cells(&self) -> [Cell<'static>; 4] {
        let cell = |word| Cell::of(Some(word), self.integer);
        let sum = if self.integer { Cell::Wide(self.whole_sum) } else { Cell::Real(self.real_sum) };
        let mean = Cell::Real(self.sum() / self.count.max(1) as f64);
        [cell(self.least.0), cell(self.greatest.0), sum, mean]
    }
}
