//! Any number of samples in a fixed number of equal bins of time, with their peaks kept.

use serde::Serialize;

#[derive(Clone, Copy)]
struct Bin {
    low: f64,
    high: f64,
    integral: f64,
    /// How many bin widths of samples it has had.
    weight: f64,
}

pub struct Bins {
    bins: Vec<Bin>,
    per_second: f64,
}

/// Runs of equal bins. `None` stands for a time in which nothing was measured.
#[derive(Debug, Default, Serialize)]
pub struct Steps {
    /// The first bin of each.
    at: Vec<usize>,
    mean: Vec<Option<f32>>,
    low: Vec<Option<f32>>,
    high: Vec<Option<f32>>,
}

/// Four digits, which print short.
pub fn brief(value: f64) -> f32 {
    let power = 10f64.powi(3 - value.abs().log10().floor().clamp(-30.0, 38.0) as i32);
    ((value * power).round() / power) as f32
}

impl Bins {
    pub fn new(count: usize, seconds: f64) -> Self {
        let empty = Bin { low: f64::INFINITY, high: f64::NEG_INFINITY, integral: 0.0, weight: 0.0 };
        Self { bins: vec![empty; count], per_second: count as f64 / seconds }
    }

    /// `value` held from one time to the other.
    pub fn add(&mut self, (from, to): (f64, f64), value: f64) {
        let (from, to) = (from * self.per_second, to * self.per_second);
        // An instant weighs next to nothing, but its value shows among the extremes.
        let from = from.min(to - 1e-6).max(0.0);
        let to = to.max(from + 1e-6);
        let end = (to.ceil() as usize).min(self.bins.len());
        for at in from as usize..end {
            let (bin, weight) = (&mut self.bins[at], to.min(at as f64 + 1.0) - from.max(at as f64));
            (bin.low, bin.high) = (bin.low.min(value), bin.high.max(value));
            bin.integral += value * weight;
            bin.weight += weight;
        }
    }

    pub fn means(&self) -> impl Iterator<Item = Option<f64>> {
        self.bins.iter().map(|bin| (bin.weight > 0.0).then(|| bin.integral / bin.weight))
    }

    pub fn integral(&self) -> f64 {
        self.bins.iter().map(|bin| bin.integral).sum()
    }

    pub fn highest(&self) -> f64 {
        self.bins.iter().map(|bin| bin.high).fold(0.0, f64::max)
    }

    /// `None` if nothing was measured.
    pub fn is_zero(&self) -> Option<bool> {
        let measured = self.bins.iter().filter(|bin| bin.weight > 0.0);
        measured.map(|bin| bin.low == 0.0 && bin.high == 0.0).reduce(|all, one| all && one)
    }

    pub fn steps(&self) -> Steps {
        let (mut steps, mut previous) = (Steps::default(), None);
        for (at, (bin, mean)) in self.bins.iter().zip(self.means()).enumerate() {
            let values = mean.map(|mean| [mean, bin.low, bin.high].map(brief));
            if previous.replace(values) != Some(values) {
                steps.at.push(at);
                steps.mean.push(values.map(|step| step[0]));
                steps.low.push(values.map(|step| step[1]));
                steps.high.push(values.map(|step| step[2]));
            }
        }
        steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_keeps_its_spike_and_its_gap() {
        let mut bins = Bins::new(100, 100_000.0);
        for second in (0..20_000).chain(30_000..100_000) {
            let value = if second == 77_777 { 1005.0 } else { 5.0 };
            bins.add((second.into(), f64::from(second + 1)), value);
        }
        let steps = bins.steps();
        assert_eq!(steps.at, [0, 20, 30, 77, 78]);
        assert_eq!(steps.high, [Some(5.0), None, Some(5.0), Some(1005.0), Some(5.0)]);
        assert_eq!((steps.mean[3], steps.low[3]), (Some(6.0), Some(5.0)));
    }

    #[test]
    fn brief_values_keep_four_digits() {
        assert_eq!([0.0, -0.123_449, 98_765_432.0].map(brief), [0.0, -0.1234, 9.877e7]);
    }
}
