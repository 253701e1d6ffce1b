//! What the units of a Hopper or later GPU have done between two samples.

use std::time::{Duration, Instant};

use nvml_wrapper::GpmSample;
use nvml_wrapper::enums::gpm::GpmMetricId as Id;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::gpm::gpm_metrics_get;
use perfrig_machine::MIB;

use super::Gpu;

/// NVIDIA advises 100 ms. This leaves room for the jitter of that interval.
const SHORTEST: Duration = Duration::from_millis(90);

/// Each in percent.
pub const ACTIVITIES: [(Id, &str, &str); 7] = [
    (Id::SmUtil, "SMActivity", "Busy multiprocessors"),
    (Id::SmOccupancy, "SMOccupancy", "Active warps, of the most possible"),
    (Id::Fp64Util, "FP64Activity", "Time in FP64 arithmetic"),
    (Id::Fp32Util, "FP32Activity", "Time in FP32 arithmetic"),
    (Id::Fp16Util, "FP16Activity", "Time in FP16 arithmetic"),
    (Id::AnyTensorUtil, "TensorActivity", "Time in tensor operations"),
    (Id::DramBwUtil, "DRAMActivity", "Memory bandwidth, of the peak"),
];

#[derive(Default)]
pub struct Gpm(Option<(Instant, GpmSample<'static>)>);

impl Gpm {
    /// Columns and their values. There are none in the first sample, or if it comes too soon.
    pub fn read(
        &mut self,
        gpu: &Gpu,
        is_first: bool,
    ) -> Result<Vec<(&'static str, f64)>, NvmlError> {
        if !is_first && self.0.as_ref().is_some_and(|(taken, _)| taken.elapsed() < SHORTEST) {
            return Ok(Vec::new());
        }
        let earlier = self.0.take().filter(|_| !is_first);
        let mut wanted: Vec<_> =
            ACTIVITIES.iter().map(|&(id, column, _)| (id, column, 1.0)).collect();
        let sample = match &gpu.identity.instance {
            Some((id, _)) => gpu.card.gpm_mig_sample(*id)?,
            None => {
                wanted.extend([
                    (Id::PcieRxPerSec, "PCIeIn", MIB),
                    (Id::PcieTxPerSec, "PCIeOut", MIB),
                ]);
                gpu.card.gpm_sample()?
            }
        };
        let (_, later) = self.0.insert((Instant::now(), sample));
        let Some((_, earlier)) = earlier else { return Ok(Vec::new()) };
        let ids: Vec<_> = wanted.iter().map(|(id, _, _)| *id).collect();
        let results = gpm_metrics_get(gpu.card.nvml(), &earlier, later, &ids)?.into_iter();
        Ok(results
            .zip(wanted)
            .filter_map(|(got, wanted)| Some((wanted.1, got.ok()?.value * wanted.2)))
            .collect())
    }
}
