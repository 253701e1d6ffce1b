//! The values of one metric at one call path, and how each type of value combines.

use super::stored::ByteOrder;
use crate::model::ValueType;

const TAU_ATOMIC_BYTES: usize = 36;
/// CubeLib's tools give an empty minimum or maximum the largest number, and compute with that.
const NO_EXTREME: f64 = 1e300;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// Wide enough for any sum of 64-bit counters.
    Integer(i128),
    Real(f64),
    /// The parts that [`ValueType`] lists.
    Compound(&'a [f64]),
}

/// Whether integers stay exact, or become `f64`, with which arithmetic is several times as fast.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    Exact,
    Real,
}

/// A value for each location. Only one of the two lists is in use.
#[derive(Clone)]
pub struct Row {
    value_type: ValueType,
    integers: Vec<i128>,
    /// [`ValueType::parts`] for each location.
    reals: Vec<f64>,
}

impl ValueType {
    /// The size of a stored value, if the type can be read.
    pub(super) fn bytes(&self) -> Option<usize> {
        match self {
            Self::Unsigned(bytes) | Self::Signed(bytes) => Some(usize::from(*bytes)),
            Self::TauAtomic => Some(TAU_ATOMIC_BYTES),
            Self::Other(_) => None,
            _ => Some(8 * self.parts()),
        }
    }

    fn parts(&self) -> usize {
        match self {
            Self::TauAtomic => 5,
            Self::Rate | Self::Complex => 2,
            Self::Histogram(bins) => 2 + bins,
            Self::Doubles(count) => *count,
            _ => 1,
        }
    }

    fn is_integer(&self) -> bool {
        matches!(self, Self::Unsigned(_) | Self::Signed(_))
    }

    /// Whether a value is one number, and values combine by adding.
    pub(crate) fn is_plain_sum(&self) -> bool {
        self.is_integer() || *self == Self::Double
    }

    pub(crate) fn is_extreme(&self) -> bool {
        matches!(self, Self::MinDouble | Self::MaxDouble)
    }

    /// Histograms with different ranges cannot be merged exactly.
    pub(crate) fn can_add(&self) -> bool {
        !matches!(self, Self::Histogram(_))
    }

    pub(super) fn can_subtract(&self) -> bool {
        self.can_add() && !self.is_extreme() && *self != Self::TauAtomic
    }
}

impl Row {
    pub(super) fn zeros(value_type: &ValueType, locations: usize, precision: Precision) -> Self {
        let mut row =
            Self { value_type: value_type.clone(), integers: Vec::new(), reals: Vec::new() };
        match value_type.is_integer() && precision == Precision::Exact {
            true => row.integers.resize(locations, 0),
            false => row.reals.resize(locations * value_type.parts(), 0.0),
        }
        row
    }

    pub fn get(&self, location: usize) -> Value<'_> {
        match self.value_type.parts() {
            _ if self.reals.is_empty() => Value::Integer(self.integers[location]),
            1 => Value::Real(self.reals[location]),
            parts => Value::Compound(&self.reals[location * parts..][..parts]),
        }
    }

    /// The values of a row from [`Profile::numbers`](crate::Profile::numbers).
    pub(crate) fn numbers(&self) -> &[f64] {
        &self.reals
    }

    pub(super) fn clear(&mut self) {
        self.integers.fill(0);
        self.reals.fill(0.0);
    }

    pub(super) fn decode(&mut self, bytes: Option<&[u8]>, order: ByteOrder) {
        let Some(bytes) = bytes else { return self.clear() };
        let real = |bytes: &[u8]| f64::from_bits(order.unsigned(bytes));
        match self.value_type {
            // A counter that is the difference of two can fall below 0, and Score-P stores -n as
            // 2^64-n. No real count reaches 2^63.
            ValueType::Unsigned(8) if self.integers.is_empty() => {
                order.convert_words(bytes, &mut self.reals, |word| word as i64 as f64);
            }
            ValueType::Unsigned(width @ ..8) => {
                self.set_integers(
                    bytes.chunks(width.into()).map(|cell| order.unsigned(cell)),
                    |value| value as f64,
                );
            }
            ValueType::Signed(width) | ValueType::Unsigned(width) => {
                let unused = 64 - 8 * u32::from(width);
                let signed = |bytes| (order.unsigned(bytes) << unused) as i64 >> unused;
                self.set_integers(bytes.chunks(width.into()).map(signed), |value| value as f64);
            }
            ValueType::TauAtomic => {
                for (cell, bytes) in self.reals.chunks_mut(5).zip(bytes.chunks(TAU_ATOMIC_BYTES)) {
                    cell[0] = order.unsigned(&bytes[..4]) as f64;
                    let parts = cell[1..].iter_mut().zip(bytes[4..].chunks(8));
                    parts.for_each(|(part, bytes)| *part = real(bytes));
                }
            }
            _ => order.convert_words(bytes, &mut self.reals, f64::from_bits),
        }
    }

    fn set_integers<T: Into<i128>>(
        &mut self,
        values: impl Iterator<Item = T>,
        real: impl Fn(T) -> f64,
    ) {
        if self.reals.is_empty() {
            self.integers.iter_mut().zip(values).for_each(|(cell, value)| *cell = value.into());
        } else {
            self.reals.iter_mut().zip(values).for_each(|(cell, value)| *cell = real(value));
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.integers.iter_mut().zip(&other.integers).for_each(|(sum, term)| *sum += term);
        add_reals(&self.value_type, &mut self.reals, &other.reals);
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.integers.iter_mut().zip(&other.integers).for_each(|(rest, term)| *rest -= term);
        self.reals.iter_mut().zip(&other.reals).for_each(|(rest, term)| *rest -= term);
    }

    /// Callees that have more than `inclusive` leave their caller a count of 0, as in CubeLib.
    pub(super) fn stop_at_zero(&mut self, inclusive: &Self) {
        let integers = self.integers.iter_mut().zip(&inclusive.integers);
        integers.for_each(|(rest, whole)| *rest = (*rest).max((*whole).min(0)));
        let reals = self.reals.iter_mut().zip(&inclusive.reals);
        reals.for_each(|(rest, whole)| *rest = rest.max(whole.min(0.0)));
    }

    /// A row of one value: that of all locations together.
    pub(super) fn total(&self) -> Self {
        let precision = if self.reals.is_empty() { Precision::Exact } else { Precision::Real };
        let mut total = Self::zeros(&self.value_type, 1, precision);
        total.integers.fill(self.integers.iter().sum());
        let mut cells = self.reals.chunks(self.value_type.parts());
        total.reals.copy_from_slice(cells.next().unwrap_or_default());
        cells.for_each(|cell| add_reals(&self.value_type, &mut total.reals, cell));
        total
    }

    /// Keeps the cells that have no value out of minima and maxima, which pass over a NaN.
    pub(super) fn hide_unvisited(&mut self, visited: impl Fn(usize) -> bool) {
        for (location, cell) in self.reals.iter_mut().enumerate() {
            if cell.abs() > NO_EXTREME || (*cell == 0.0 && !visited(location)) {
                *cell = f64::NAN;
            }
        }
    }

    pub(super) fn show_unvisited(&mut self) {
        if self.value_type.is_extreme() {
            self.reals.iter_mut().filter(|cell| cell.is_nan()).for_each(|cell| *cell = 0.0);
        }
    }
}

fn add_reals(value_type: &ValueType, sums: &mut [f64], terms: &[f64]) {
    if *value_type == ValueType::TauAtomic {
        for (sum, term) in sums.as_chunks_mut::<5>().0.iter_mut().zip(terms.as_chunks::<5>().0) {
            *sum = match (*sum, *term) {
                (only, [0.0, ..]) | ([0.0, ..], only) => only,
                ([count, min, max, total, squares], other) => [
                    count + other[0],
                    min.min(other[1]),
                    max.max(other[2]),
                    total + other[3],
                    squares + other[4],
                ],
            };
        }
        return;
    }
    let pairs = sums.iter_mut().zip(terms);
    match value_type {
        ValueType::MinDouble => pairs.for_each(|(least, term)| *least = least.min(*term)),
        ValueType::MaxDouble => pairs.for_each(|(most, term)| *most = most.max(*term)),
        _ => pairs.for_each(|(sum, term)| *sum += term),
    }
}
