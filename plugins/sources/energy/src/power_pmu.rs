//! RAPL through perf_event's `power` PMU, whose counts the kernel widens to 64 bits.

use perfrig_counters::{Counter, Need, Pmu, explain_refusal};
use perfrig_sdk::{Context, Result};

use crate::zone::{Meter, Sensor, Zone};

pub fn find(context: &Context) -> Result<Option<Meter>> {
    let Some(pmu) = Pmu::at(context.path(Pmu::DEVICES).join("power")) else { return Ok(None) };
    if pmu.event("energy-pkg").is_none() {
        return Ok(None);
    }
    let mut zones = Vec::new();
    for (socket, cpu) in pmu.cpumask().unwrap_or_default().into_iter().enumerate() {
        for (event, name) in [("energy-pkg", "Package"), ("energy-ram", "Dram")] {
            let Some((encoding, joules_per_count)) = pmu.event(event).zip(pmu.scale(event)) else {
                continue;
            };
            let zone = Counter::on_cpu(encoding, cpu).and_then(|counter| {
                Zone::open(format!("{name}{socket}"), Sensor::Perf { counter, joules_per_count })
            });
            zones.push(zone.map_err(|error| explain_refusal(&error, Need::WholeCpu))?);
        }
    }
    Ok((!zones.is_empty()).then(|| Meter::rapl(zones)))
}
