//! What the processor says about itself.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use crate::read_line;

/// The first CPU's entry in `/proc/cpuinfo`.
#[derive(Clone, Debug, Default)]
pub struct Identity(BTreeMap<String, String>);

impl Identity {
    pub fn read(sysroot: &Path) -> Self {
        let Ok(file) = File::open(sysroot.join("proc/cpuinfo")) else { return Self::default() };
        // The kernel writes the entries as they are read, which is slow for hundreds of CPUs.
        let lines =
            BufReader::with_capacity(1024, file.take(1 << 16)).lines().map_while(Result::ok);
        let field = |line: String| {
            line.split_once(':').map(|(name, value)| (name.trim().into(), value.trim().into()))
        };
        Self(lines.take_while(|line| !line.trim().is_empty()).filter_map(field).collect())
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.iter().find_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(&**value))
    }

    /// ARM processors have none.
    pub fn name(&self) -> Option<&str> {
        self.field("model name").or(self.field("cpu"))
    }

    /// The clock without turbo, as far as files tell.
    pub fn nominal_hz(&self, sysroot: &Path) -> Option<f64> {
        let cpufreq = |name: &str| {
            let path = sysroot.join("sys/devices/system/cpu/cpu0/cpufreq").join(name);
            Some(read_line(path)?.parse::<f64>().ok()? * 1e3)
        };
        let scaled = |text: &str, unit: &str, factor: f64| {
            Some(text.trim().strip_suffix(unit)?.parse::<f64>().ok()? * factor)
        };
        let named = || scaled(self.name()?.split_once('@')?.1, "GHz", 1e9);
        let power = || scaled(self.field("clock")?, "MHz", 1e6);
        // On x86 the maximum includes turbo.
        let highest = || cpufreq("cpuinfo_max_freq").filter(|_| self.field("vendor_id").is_none());
        named()
            .or_else(|| cpufreq("base_frequency"))
            .or_else(power)
            .or_else(highest)
            .filter(|hz| hz.is_finite() && *hz > 0.0)
    }
}
