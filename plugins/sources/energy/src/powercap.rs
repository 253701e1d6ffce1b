//! RAPL through `/sys/class/powercap`.

use std::io;
use std::path::Path;

use perfrig_machine::{KernelFile, entries, read_line};
use perfrig_sdk::{Context, Error, Result};

use crate::zone::{Meter, Sensor, Zone, column_name};

pub fn find(context: &Context) -> Result<Option<Meter>> {
    let all = entries(context.path("/sys/class/powercap"));
    // `intel-rapl-mmio` shows the same package again. AMD's zones have Intel's name too.
    for interface in ["intel-rapl:", "intel-rapl-mmio:"] {
        let mut zones = Vec::new();
        for (id, path) in all.iter().filter(|(id, _)| id.starts_with(interface)) {
            // `core` and `uncore` are inside the package, and `psys` is around it.
            let name = read_line(path.join("name")).unwrap_or_default();
            let Some(socket) = name.strip_prefix("package") else { continue };
            zones.push(open(&name, path)?);
            let parts = all.iter().filter(|(part, _)| part.starts_with(&format!("{id}:")));
            for (_, part) in parts {
                if read_line(part.join("name")).as_deref() == Some("dram") {
                    zones.push(open(&format!("dram{socket}"), part)?);
                }
            }
        }
        if !zones.is_empty() {
            return Ok(Some(Meter::rapl(zones)));
        }
    }
    Ok(None)
}

fn open(name: &str, directory: &Path) -> Result<Zone> {
    let range = KernelFile::new(directory.join("max_energy_range_uj")).number().ok();
    let range = range.filter(|range| (1..u64::MAX).contains(range));
    let sensor = Sensor::energy(directory.join("energy_uj"), 1e-6, range);
    Zone::open(column_name(name), sensor).map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => Error::unavailable(
            "only root may read RAPL's energy_uj files in /sys/class/powercap",
            "an administrator can let a group read them, or run: \
             sysctl kernel.perf_event_paranoid=0",
        ),
        _ => Error::unavailable(error.to_string(), ""),
    })
}
