use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use perfrig_machine::{cpus, entries, read_line};

use crate::Encoding;
use crate::terms::Terms;

/// A performance monitoring unit, as sysfs describes it.
#[derive(Clone, Debug)]
pub struct Pmu {
    directory: PathBuf,
    pub pmu_type: u32,
}

impl Pmu {
    /// Where the kernel lists PMUs.
    pub const DEVICES: &str = "/sys/bus/event_source/devices";

    pub fn at(directory: PathBuf) -> Option<Self> {
        Some(Self { pmu_type: read_line(directory.join("type"))?.parse().ok()?, directory })
    }

    pub(crate) fn all(devices: &Path) -> Vec<Self> {
        entries(devices).into_iter().filter_map(|(_, path)| Self::at(path)).collect()
    }

    /// The PMUs of the cores: none in most virtual machines, one for each kind of core otherwise.
    pub(crate) fn cores(devices: &Path) -> Vec<Self> {
        let paths = entries(devices).into_iter().map(|(_, path)| path);
        paths.filter(|path| is_core(path)).filter_map(Self::at).collect()
    }

    pub(crate) fn name(&self) -> &str {
        self.directory.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub(crate) fn is_core(&self) -> bool {
        is_core(&self.directory)
    }

    /// Whether the name is that of one kind of core.
    pub(crate) fn is_hybrid_name(name: &str) -> bool {
        ["cpu_", "armv"].iter().any(|prefix| name.starts_with(prefix))
    }

    /// The CPUs that have this kind of core.
    pub(crate) fn cpus(&self) -> Option<BTreeSet<u32>> {
        cpus::parse(&read_line(self.directory.join("cpus"))?)
    }

    /// The register and bits of a field, as in `config:0-7,32-35`.
    pub(crate) fn format(&self, field: &str) -> Option<String> {
        read_line(self.directory.join("format").join(field))
    }

    pub(crate) fn event_names(&self) -> Vec<String> {
        let names = entries(self.directory.join("events")).into_iter().map(|(name, _)| name);
        names.filter(|name| !name.contains('.')).collect()
    }

    pub(crate) fn terms(&self, event: &str) -> Option<String> {
        read_line(self.directory.join("events").join(event))
    }

    pub(crate) fn unit(&self, event: &str) -> Option<String> {
        read_line(self.directory.join(format!("events/{event}.unit")))
    }

    /// The CPUs through which an uncore PMU is read, one for each socket or die.
    pub fn cpumask(&self) -> Option<BTreeSet<u32>> {
        cpus::parse(&read_line(self.directory.join("cpumask"))?)
    }

    /// Encodes an event that the PMU names. `None` also if it needs more than `config`.
    pub fn event(&self, name: &str) -> Option<Encoding> {
        let mut configs = [0; 3];
        Terms::parse(&self.terms(name)?).encode(&mut configs, |field| self.format(field)).ok()?;
        let [config, 0, 0] = configs else { return None };
        Some(Encoding { pmu_type: self.pmu_type, config })
    }

    /// What one count of the named event is worth, in the event's unit.
    pub fn scale(&self, name: &str) -> Option<f64> {
        read_line(self.directory.join(format!("events/{name}.scale")))?.parse().ok()
    }
}

fn is_core(directory: &Path) -> bool {
    directory.ends_with("cpu") || directory.join("cpus").exists()
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::testkit::put;

    use super::*;

    #[test]
    fn an_event_is_encoded_from_its_terms() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("cpu/type", "4"),
            ("cpu/format/event", "config:0-7,32-35"),
            ("cpu/format/umask", "config:8-15"),
            ("cpu/format/edge", "config:18"),
            ("cpu/events/wide", "event=0x1c2,umask=3,edge"),
            ("cpu/events/too-wide", "umask=0x100"),
            ("software/type", "1"),
        ] {
            put(root.path(), file, text).unwrap();
        }
        let [cpu] = &Pmu::cores(root.path())[..] else { panic!("one core PMU") };
        assert_eq!(cpu.event("wide"), Some(Encoding { pmu_type: 4, config: 0x1_0004_03c2 }));
        assert_eq!(cpu.event("too-wide"), None);
    }
}
