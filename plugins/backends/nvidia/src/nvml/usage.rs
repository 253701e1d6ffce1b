//! For how long a GPU has been in use, from all the samples that the driver has taken.

use std::time::SystemTime;

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::Sampling;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::error::NvmlError;

/// In microseconds. A sample stands for the time since the one before, which is at most a second.
const LONGEST_PERIOD: u64 = 2_000_000;

#[derive(Default)]
pub struct Usage {
    /// In microseconds of Unix time: when the run began, and then the latest sample's end.
    counted_until: u64,
    has_samples: bool,
    has_gap: bool,
    seconds: f64,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

impl Usage {
    pub fn start(&mut self) {
        *self = Self { counted_until: now(), ..Self::default() };
    }

    /// The driver keeps the samples of some ten seconds.
    pub fn catch_up(&mut self, card: &Device, is_last: bool) {
        if !is_last && now() < self.counted_until + LONGEST_PERIOD {
            return;
        }
        let mut samples = match card.samples(Sampling::GpuUtilization, self.counted_until) {
            Ok(samples) => samples,
            Err(NvmlError::NotFound) => return,
            Err(_) => return self.has_gap = true,
        };
        samples.sort_by_key(|sample| sample.timestamp);
        for sample in samples {
            let Some(period) = sample.timestamp.checked_sub(self.counted_until) else { continue };
            let SampleValue::U32(percent @ ..=100) = sample.value else {
                return self.has_gap = true;
            };
            self.has_gap |= period > LONGEST_PERIOD && percent > 0;
            self.seconds += 1e-8 * period as f64 * f64::from(percent);
            (self.counted_until, self.has_samples) = (sample.timestamp, true);
        }
    }

    /// `None` unless it covers the whole run.
    pub fn seconds(&self) -> Option<f64> {
        (self.has_samples && !self.has_gap).then_some(self.seconds)
    }
}
