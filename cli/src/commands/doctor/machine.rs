//! Facts about the machine that no plugin's trial shows.

use std::path::Path;

use perfrig_machine::{entries, read_line};

use super::{Check, State};

const NVIDIA_VENDOR: &str = "0x10de";
const DISPLAY_CLASS: &str = "0x03";

/// Root passes the trial at any level, so this says what the site's users get.
pub fn perf_rights(sysroot: &Path) -> Option<Check> {
    let level: i32 =
        read_line(sysroot.join("proc/sys/kernel/perf_event_paranoid"))?.parse().ok()?;
    let (state, allowed, next) = match level {
        ..=0 => (State::Works, "count everything", None),
        1 => (State::Partly, "count their own programs, but not energy", Some(0)),
        2 => (State::Partly, "count their own programs in user mode only", Some(1)),
        _ => (State::Unavailable, "count nothing", Some(2)),
    };
    let detail = format!("kernel.perf_event_paranoid is {level}: ordinary users may {allowed}");
    let remedy =
        next.map(|it| format!("an administrator can run: sysctl kernel.perf_event_paranoid={it}"));
    Some(Check { remedy, ..Check::new("perf_event rights", state, detail) })
}

pub fn gpu(sysroot: &Path) -> Check {
    let is_gpu = |(_, device): &(String, std::path::PathBuf)| {
        read_line(device.join("vendor")).as_deref() == Some(NVIDIA_VENDOR)
            && read_line(device.join("class")).is_some_and(|it| it.starts_with(DISPLAY_CLASS))
    };
    let (cause, remedy) = if sysroot.join("proc/driver/nvidia/version").exists() {
        ("NVIDIA's driver is loaded, but no built-in plugin measures GPUs", "use nvidia-smi dmon")
    } else if entries(sysroot.join("sys/bus/pci/devices")).iter().any(is_gpu) {
        ("there is an NVIDIA GPU, but no GPU driver is loaded", "install NVIDIA's driver")
    } else {
        ("there is no NVIDIA GPU and no GPU driver", "use a node that has one")
    };
    Check { remedy: Some(remedy.into()), ..Check::new("GPU", State::Unavailable, cause.into()) }
}
