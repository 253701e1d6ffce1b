use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use perfrig_machine::{cpus, entries, read_line};

use crate::Encoding;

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

    /// The PMUs of the cores: none in most virtual machines, one for each kind of core otherwise.
    pub fn cores(devices: &Path) -> Vec<Self> {
        let is_core =
            |(name, path): &(String, PathBuf)| name == "cpu" || path.join("cpus").exists();
        entries(devices)
            .into_iter()
            .filter(is_core)
            .filter_map(|(_, path)| Self::at(path))
            .collect()
    }

    /// The CPUs through which an uncore PMU is read, one for each socket or die.
    pub fn cpumask(&self) -> Option<BTreeSet<u32>> {
        cpus::parse(&read_line(self.directory.join("cpumask"))?)
    }

    /// Encodes an event that the PMU names. `None` also if it needs more than `config`.
    pub fn event(&self, name: &str) -> Option<Encoding> {
        let mut config = 0;
        for term in read_line(self.directory.join("events").join(name))?.split(',') {
            let (field, value) = term.split_once('=').unwrap_or((term, "1"));
            let value = match value.strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16).ok()?,
                None => value.parse().ok()?,
            };
            config |= place(value, &read_line(self.directory.join("format").join(field))?)?;
        }
        Some(Encoding { pmu_type: self.pmu_type, config })
    }

    /// What one count of the named event is worth, in the event's unit.
    pub fn scale(&self, name: &str) -> Option<f64> {
        read_line(self.directory.join(format!("events/{name}.scale")))?.parse().ok()
    }
}

/// Spreads `value` over the bits that a format such as `config:0-7,32-35` names.
fn place(value: u64, format: &str) -> Option<u64> {
    let (mut rest, mut config) = (value, 0);
    for bit in cpus::parse(format.strip_prefix("config:")?)? {
        config |= (rest & 1).checked_shl(bit)?;
        rest >>= 1;
    }
    (rest == 0).then_some(config)
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::testkit::put;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_bit_is_lost(value in 0..4096u64, format in "config:([0-9]{1,2}(-[0-9]{1,2})?,?){0,3}") {
            if let Some(config) = place(value, &format) {
                prop_assert_eq!(config.count_ones(), value.count_ones());
            }
        }
    }
}
