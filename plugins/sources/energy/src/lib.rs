//! The node's energy and power: Slurm's `Energy` table.

mod cray;
mod hwmon;
mod power_pmu;
mod powercap;
mod zone;

use std::time::Duration;

use perfrig_sdk::{Column, Context, Error, OptionKind, OptionSpec, Plugin, Result, Results};
use perfrig_sdk::{Sample, Scope, Source, Table};

use crate::zone::{Meter, Zone, is_possible_power};

/// Gives `None` where the machine has no such sensors, and an error where they cannot be read.
type Find = fn(&Context) -> Result<Option<Meter>>;

/// A moving average starts with the time before the run, and lags at its end. Its integral is the
/// run's energy only if the run is this many times as long.
const WINDOWS_IN_RUN: f64 = 10.0;

/// In the order of preference. Only one is used, since they see the same hardware.
const KINDS: [(&str, Find); 4] = [
    ("pm-counters", cray::find),
    ("powercap", powercap::find),
    ("perf", power_pmu::find),
    ("hwmon", hwmon::find),
];

fn find_meter(context: &Context) -> Result<Meter> {
    let mut wanted: String = context.options().get("sensor")?;
    if wanted == "auto" && context.options().optional::<String>("hwmon")?.is_some() {
        wanted = "hwmon".into();
    }
    let mut first_obstacle = None;
    for (_, find) in KINDS.iter().filter(|(name, _)| wanted == "auto" || wanted == *name) {
        match find(context) {
            Ok(Some(meter)) => return Ok(meter),
            Ok(None) => {}
            Err(obstacle) => first_obstacle = first_obstacle.or(Some(obstacle)),
        }
    }
    Err(first_obstacle.unwrap_or_else(|| match wanted.as_str() {
        "auto" => Error::unavailable(
            "this machine shows no RAPL, hwmon or Cray energy sensor",
            "on bare metal, load the intel_rapl_msr module; a virtual machine has no sensor",
        ),
        _ => Error::unavailable(format!("there is no {wanted} sensor"), "set energy.sensor=auto"),
    }))
}

struct Energy {
    meter: Meter,
    /// One for each zone, unless the only zone is the total.
    zone_columns: Vec<String>,
    /// The time of the latest sample.
    now: f64,
    /// The time and the total at which power was last worked out.
    power_since: (f64, f64),
}

impl Energy {
    /// False if a zone of the total could not be read.
    fn advance(&mut self, now: f64) -> bool {
        let advance = |zone: &mut Zone| zone.advance(now).is_ok() || !zone.in_total;
        self.meter.zones.iter_mut().map(advance).filter(|read| !read).count() == 0
    }

    fn counted(&self) -> impl Iterator<Item = &Zone> {
        self.meter.zones.iter().filter(|zone| zone.in_total)
    }

    /// Whether a slow sensor's readings still tell too much about the time before the run.
    fn is_too_early(&self, windows: f64) -> bool {
        self.meter.update_seconds > 1.0 && self.now < windows * self.meter.update_seconds
    }

    fn power(&mut self, total: f64) -> Option<f64> {
        if let Some(file) = &mut self.meter.power {
            return Some(file.number().ok()? as f64).filter(|watts| is_possible_power(*watts));
        }
        let (seconds, joules) = (self.now - self.power_since.0, total - self.power_since.1);
        // Over a few updates of the counter, the quotient is mostly rounding.
        let enough = (5.0 * self.meter.update_seconds).min(0.5);
        (seconds >= enough && joules > 0.0).then(|| {
            self.power_since = (self.now, total);
            joules / seconds
        })
    }
}

impl Source for Energy {
    fn open(context: &mut Context) -> Result<Self> {
        let meter = find_meter(context)?;
        // The narrowest RAPL counter holds 65 kJ. Power must be read as often as it changes.
        context.poll_every(Duration::from_secs(if meter.update_seconds < 1.0 { 20 } else { 1 }));
        let mut table = table().covers(&meter.covers);
        let mut zone_columns = Vec::new();
        if (2..=Table::MAX_COLUMNS - table.columns.len()).contains(&meter.zones.len()) {
            zone_columns = meter.zones.iter().map(|zone| format!("{}Joules", zone.name)).collect();
        }
        for name in &zone_columns {
            table = table.column(Column::total(name, "J", "A part of Joules"));
        }
        context.set_tables([table]);
        Ok(Self { meter, zone_columns, now: 0.0, power_since: (0.0, 0.0) })
    }

    fn sample(&mut self, sample: &mut Sample) -> Result<()> {
        if sample.is_first() {
            self.meter.zones.iter_mut().for_each(Zone::restart);
        }
        self.now += sample.seconds();
        if !self.advance(self.now) {
            if sample.is_first() {
                sample.remarks.caveat("a lower bound: a sensor could not be read at the start");
            }
            return Ok(());
        }
        // Counters that stand still are not a node that uses no energy.
        let total: f64 = self.counted().map(|zone| zone.joules).sum();
        let is_known =
            |joules: f64| sample.is_first() || (joules > 0.0 && !self.is_too_early(WINDOWS_IN_RUN));
        let zones = self.meter.zones.iter().zip(&self.zone_columns);
        let zones = zones.map(|(zone, column)| (column.as_str(), zone.joules));
        let known = zones.chain([("Joules", total)]).filter(|(_, joules)| is_known(*joules));
        for (column, joules) in known.collect::<Vec<_>>() {
            sample.set(column, joules);
        }
        if let Some(watts) = self.power(total).filter(|_| !self.is_too_early(1.0)) {
            sample.set("Power", watts);
        }
        self.counted()
            .filter_map(|zone| zone.caveat)
            .for_each(|caveat| sample.remarks.caveat(caveat));
        if self.counted().any(|zone| zone.has_gap) {
            sample.remarks.partial("power was guessed where the meter gave none");
        }
        Ok(())
    }

    fn poll(&mut self, seconds: f64) -> Result<()> {
        self.advance(self.now + seconds);
        Ok(())
    }

    fn finish(&mut self, results: &mut Results) -> Result<()> {
        let update = self.meter.update_seconds;
        let still = self.counted().filter(|zone| zone.joules == 0.0);
        let still: Vec<&str> = still.map(|zone| zone.name.as_str()).collect();
        if self.is_too_early(WINDOWS_IN_RUN) {
            let why = Error::unavailable(
                format!("the meter for {} averages over {update} s", self.meter.covers),
                format!(
                    "measure a run of {} s or more, or have an administrator lower the meter's \
                     power*_average_interval in /sys/class/hwmon",
                    WINDOWS_IN_RUN * update
                ),
            );
            results.remarks.unavailable("energy", &why);
        } else if still.len() == self.counted().count() {
            let why = Error::unavailable(
                format!("the sensors for {} did not advance", self.meter.covers),
                "measure a longer run; in a virtual machine they may never advance",
            );
            results.remarks.unavailable("energy", &why);
        } else if !still.is_empty() {
            results.remarks.caveat(format!("without {}, which did not advance", still.join(", ")));
        } else if self.now < 10.0 * update {
            results.remarks.caveat(format!("rough: the sensor updates only every {update} s"));
        }
        Ok(())
    }
}

fn table() -> Table {
    Table::new("Energy", Scope::Node)
        .column(Column::gauge("Power", "W", "Power").integer())
        .column(Column::total("Joules", "J", "Energy; one more column follows for each zone"))
}

fn plugin() -> Plugin {
    let kinds = ["auto"].into_iter().chain(KINDS.map(|kind| kind.0)).map(String::from).collect();
    let sensor = OptionSpec::new("sensor", OptionKind::Choice(kinds), "Where energy is read");
    let hwmon = "The hwmon sensors to add up, such as hwmon2/power1,hwmon3/power1";
    let help = "The node's energy, from RAPL, hwmon or Cray's counters";
    Plugin::new("energy", env!("CARGO_PKG_VERSION"), help)
        .option(sensor.default_value("auto"))
        .option(OptionSpec::new("hwmon", OptionKind::Text, hwmon))
        .source::<Energy>([table()])
}

perfrig_sdk::export_plugin!(plugin);

#[cfg(test)]
mod tests;
