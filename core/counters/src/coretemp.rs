//! The temperatures of Intel cores, which perf_event does not have.

use std::path::{Path, PathBuf};

use perfrig_machine::{entries, read_line};
use perfrig_sdk::{Error, Result};

/// What CPU files give as the PMU.
pub const NAME: &str = "coretemp";

/// The file with the temperature of a CPU's core, in thousandths of a degree.
pub fn sensor(sysroot: &Path, cpu: u32) -> Result<PathBuf> {
    let id = |name: &str| {
        read_line(sysroot.join(format!("sys/devices/system/cpu/cpu{cpu}/topology/{name}")))
    };
    let find = || {
        let package = format!("Package id {}", id("physical_package_id")?);
        let core = format!("Core {}", id("core_id")?);
        entries(sysroot.join("sys/class/hwmon")).into_iter().find_map(|(_, device)| {
            read_line(device.join("name")).filter(|name| name == NAME)?;
            read_line(device.join("temp1_label")).filter(|label| *label == package)?;
            entries(&device).into_iter().find_map(|(file, path)| {
                let sensor = file.strip_suffix("_label")?;
                (read_line(path)? == core).then(|| device.join(format!("{sensor}_input")))
            })
        })
    };
    find().ok_or_else(|| {
        Error::unavailable(
            "no sensor shows the core's temperature",
            "an administrator can run: modprobe coretemp",
        )
    })
}
