//! The mean of repeated runs, and whether two means differ by more than chance.

use serde::Serialize;

/// Student's t for a two-sided 95%, from one degree of freedom on.
const STUDENT: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spread {
    pub mean: f64,
    /// The standard deviation. `None` for one run.
    pub deviation: Option<f64>,
    pub runs: usize,
}

impl Spread {
    pub fn of(values: &[f64]) -> Self {
        let (runs, count) = (values.len(), values.len() as f64);
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self { mean, deviation: (runs > 1).then(|| (squares / (count - 1.0)).sqrt()), runs }
    }

    /// By Welch's test. `None` unless both were repeated.
    pub fn is_like(&self, other: &Self) -> Option<bool> {
        let variance = |spread: &Self| Some(spread.deviation?.powi(2) / spread.runs as f64);
        let (a, b) = (variance(self)?, variance(other)?);
        let freedom =
            (a + b).powi(2) / (a * a / (self.runs - 1) as f64 + b * b / (other.runs - 1) as f64);
        let tabled = STUDENT.get((freedom as usize).saturating_sub(1)).copied();
        let limit = tabled.unwrap_or(1.96 + 2.6 / freedom);
        Some((self.mean - other.mean).abs() <= limit * (a + b).sqrt())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_counts_once_it_exceeds_the_noise() {
        let base = Spread::of(&[9.0, 10.0, 11.0]);
        assert_eq!((base.mean, base.deviation), (10.0, Some(1.0)));
        // With four degrees of freedom the limit is 2.78 * sqrt(2/3) = 2.27.
        assert_eq!(base.is_like(&Spread::of(&[11.25, 12.25, 13.25])), Some(true));
        assert_eq!(base.is_like(&Spread::of(&[11.5, 12.5, 13.5])), Some(false));
        assert_eq!(base.is_like(&Spread::of(&[12.0])), None);
        let exact = |value| Spread::of(&[value, value]);
        assert_eq!(
            [1.0, 2.0].map(|mean| exact(1.0).is_like(&exact(mean))),
            [Some(true), Some(false)]
        );
    }
}
