//! One GPU's table.

use std::collections::{BTreeMap, BTreeSet};

use nvml_wrapper::bitmasks::device::ThrottleReasons as Reasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::error::NvmlError;
use perfrig_machine::MIB;
use perfrig_sdk::{Column, Error, Remarks, Sample, Scope, Table};

use super::Gpu;
use super::gpm::{ACTIVITIES, Gpm};
use super::pcie::Pcie;

/// The energy counter advances in steps of up to 0.1 s, so it gives no power for a shorter row.
const SHORTEST_FOR_ENERGY: f64 = 0.5;

pub fn table(name: &str, has_gpm: bool) -> Table {
    let mut columns = vec![
        Column::total("Joules", "J", "Energy"),
        Column::gauge("Power", "W", "Power"),
        Column::gauge("Utilization", "%", "Time in which a kernel ran"),
        Column::gauge("MemoryUtilization", "%", "Time in which memory was accessed"),
        Column::gauge("MemoryMB", "MiB", "Allocated memory"),
        Column::gauge("SMClock", "MHz", "The multiprocessors' clock"),
        Column::gauge("MemoryClock", "MHz", "The memory's clock"),
        Column::gauge("Temperature", "°C", "Of the chip"),
        Column::gauge("ThrottledByPower", "%", "100 while the power limit lowers the clock"),
        Column::gauge("ThrottledByHeat", "%", "100 while heat does"),
        Column::gauge("ThrottledByOther", "%", "100 while a fault or sync boost does"),
        Column::gauge("PCIeIn", "B/s", "To the GPU"),
        Column::gauge("PCIeOut", "B/s", "From the GPU"),
        Column::gauge("OtherProcesses", "", "Not the job's"),
    ];
    if has_gpm {
        columns.extend(ACTIVITIES.map(|(_, name, help)| Column::gauge(name, "%", help)));
    }
    columns.into_iter().fold(Table::new(name, Scope::Device), Table::column)
}

fn throttling(reasons: Reasons) -> Vec<(&'static str, f64)> {
    let power = reasons.intersects(Reasons::SW_POWER_CAP | Reasons::HW_POWER_BRAKE_SLOWDOWN);
    let heat = reasons.intersects(Reasons::SW_THERMAL_SLOWDOWN | Reasons::HW_THERMAL_SLOWDOWN);
    // The hardware's two named reasons also set its general one.
    let is_named =
        reasons.intersects(Reasons::HW_POWER_BRAKE_SLOWDOWN | Reasons::HW_THERMAL_SLOWDOWN);
    let other = reasons.contains(Reasons::SYNC_BOOST)
        || reasons.contains(Reasons::HW_SLOWDOWN) && !is_named;
    let all = [("ThrottledByPower", power), ("ThrottledByHeat", heat), ("ThrottledByOther", other)];
    all.map(|(column, holds)| (column, if holds { 100.0 } else { 0.0 })).into()
}

/// NVML may report success and give all bits set, or 0 from a sensor that is not there.
fn is_possible(column: &str, value: f64) -> bool {
    match column {
        "Joules" => value > 0.0 && value < 1e15,
        "Power" | "SMClock" | "MemoryClock" => value > 0.0 && value < 65_000.0,
        "Temperature" => value > 0.0 && value < 250.0,
        "MemoryMB" => value < 1e9,
        "PCIeIn" | "PCIeOut" => (0.0..2e12).contains(&value),
        // GPM's percentages may overshoot a little.
        _ => (0.0..200.0).contains(&value),
    }
}

pub struct Meter {
    pub table: Table,
    gpm: Option<Gpm>,
    pcie: Option<Pcie>,
    first_joules: Option<f64>,
    previous_joules: Option<f64>,
    /// The quantities that have been read, and the latest refusal of each.
    read: BTreeSet<&'static str>,
    refused: BTreeMap<&'static str, String>,
}

impl Meter {
    pub fn new(gpu: &Gpu) -> Self {
        let has_gpm = gpu.card.gpm_support().unwrap_or(false);
        let table = table(&gpu.table_name(), has_gpm).covers(&gpu.identity.model);
        let (pcie, first_joules, previous_joules, read, refused) = Default::default();
        let gpm = has_gpm.then(Gpm::default);
        Self { table, gpm, pcie, first_joules, previous_joules, read, refused }
    }

    /// A row is left out, so the next must take no differences from an earlier one.
    pub fn skip(&mut self) {
        self.previous_joules = None;
        self.gpm.iter_mut().for_each(|gpm| *gpm = Gpm::default());
    }

    /// An error means that the GPU is lost.
    pub fn sample(&mut self, gpu: &Gpu, sample: &mut Sample) -> Result<(), NvmlError> {
        let (Gpu { device, card, .. }, is_whole) = (gpu, gpu.identity.instance.is_none());
        let one = |column, value: f64| vec![(column, value)];
        let mut readings = Vec::new();
        if is_whole {
            let joules =
                card.total_energy_consumption().map(|millijoules| millijoules as f64 / 1e3);
            let known = joules.as_ref().ok().copied().filter(|now| is_possible("Joules", *now));
            let before = std::mem::replace(&mut self.previous_joules, known);
            // Some GPUs' power readings cover only a quarter of the time.
            let watts = match before.zip(self.previous_joules) {
                Some((before, now)) if sample.seconds() >= SHORTEST_FOR_ENERGY && now > before => {
                    Ok((now - before) / sample.seconds())
                }
                _ => card.power_usage().map(|milliwatts| f64::from(milliwatts) / 1e3),
            };
            let busy = card.utilization_rates().map(|rates| {
                vec![("Utilization", rates.gpu.into()), ("MemoryUtilization", rates.memory.into())]
            });
            if sample.is_first() {
                self.first_joules = known;
            }
            // A counter that stands still is not a GPU that uses no energy.
            if sample.is_first() || known.is_none() || known != self.first_joules {
                readings.push(("energy", joules.map(|joules| one("Joules", joules))));
            }
            readings
                .extend([("power", watts.map(|watts| one("Power", watts))), ("utilisation", busy)]);
        }
        // After its end, the program's memory is free again.
        if !sample.is_last() {
            let used = device.memory_info().map(|memory| one("MemoryMB", memory.used as f64 / MIB));
            readings.push(("memory", used));
        }
        for (column, clock) in [("SMClock", Clock::SM), ("MemoryClock", Clock::Memory)] {
            readings.push(("clocks", card.clock_info(clock).map(|mhz| one(column, mhz.into()))));
        }
        let degrees = card.temperature(TemperatureSensor::Gpu);
        readings.push(("temperature", degrees.map(|degrees| one("Temperature", degrees.into()))));
        readings.push(("throttling", card.current_throttle_reasons().map(throttling)));
        if let Some(gpm) = &mut self.gpm {
            readings.push(("GPM metrics", gpm.read(gpu, sample.is_first())));
        }
        let has_gpm = self.gpm.is_some() && !self.refused.contains_key("GPM metrics");
        if is_whole && !has_gpm && !sample.is_first() {
            self.pcie = self.pcie.take().or_else(|| Pcie::start(gpu.identity.uuid.clone()));
            readings.extend(
                self.pcie.as_mut().map(|pcie| ("PCIe traffic", pcie.read(sample.is_last()))),
            );
        }

        for (what, reading) in readings {
            match reading {
                Ok(mut cells) => {
                    let given = cells.len();
                    cells.retain(|(column, value)| is_possible(column, *value));
                    if cells.len() < given {
                        self.refused.insert(what, "its value is not available".into());
                    }
                    self.read.extend((!cells.is_empty()).then_some(what));
                    cells
                        .into_iter()
                        .for_each(|(column, value)| sample.set_in(&self.table.name, column, value));
                }
                Err(lost @ (NvmlError::GpuLost | NvmlError::ResetRequired)) => return Err(lost),
                Err(error) => drop(self.refused.insert(what, error.to_string())),
            }
        }
        Ok(())
    }

    /// Says why columns are empty.
    pub fn explain(&self, gpu: &Gpu, remarks: &mut Remarks) {
        if gpu.identity.instance.is_some() {
            let reason = "NVML has them for the whole card only, which MIG shares out";
            let why = Error::unavailable(reason, "measure on a whole GPU");
            remarks.unavailable("a MIG instance's energy, utilisation and PCIe traffic", &why);
        }
        for (what, error) in self.refused.iter().filter(|(what, _)| !self.read.contains(*what)) {
            let why = Error::unavailable(format!("NVML says: {error}"), "");
            remarks.unavailable(&format!("the GPU's {what}"), &why);
        }
    }
}
