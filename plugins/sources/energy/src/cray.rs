//! The blade controller's counters on HPE Cray systems.

use perfrig_machine::{KernelFile, entries};
use perfrig_sdk::{Context, Error, Result};

use crate::zone::{Meter, Sensor, Zone, column_name};

pub fn find(context: &Context) -> Result<Option<Meter>> {
    let directory = context.path("/sys/cray/pm_counters");
    if !directory.join("energy").exists() {
        return Ok(None);
    }
    let node = Zone::open("Node".into(), Sensor::energy(directory.join("energy"), 1.0, None));
    let mut zones = vec![node.map_err(|error| Error::unavailable(error.to_string(), ""))?];
    for (file, path) in entries(&directory) {
        if let Some(part) = file.strip_suffix("_energy")
            && let Ok(mut zone) = Zone::open(column_name(part), Sensor::energy(path, 1.0, None))
        {
            zone.in_total = false;
            zones.push(zone);
        }
    }
    let power = Some(directory.join("power")).filter(|path| path.exists()).map(KernelFile::new);
    Ok(Some(Meter { zones, covers: "the node (pm_counters)".into(), update_seconds: 0.1, power }))
}
