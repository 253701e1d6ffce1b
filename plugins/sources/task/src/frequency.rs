//! The clock rate at which the program ran.

use std::collections::BTreeMap;
use std::path::PathBuf;

use perfrig_machine::KernelFile;
use perfrig_sdk::{Error, Result};

/// How many CPUs keep their file open.
const KEPT_OPEN: usize = 128;
/// In kHz. Drivers that do not know give 0, or an error code without its sign.
const POSSIBLE: std::ops::Range<u64> = 1..100_000_000;

pub struct Frequency {
    cpu_directory: PathBuf,
    files: BTreeMap<u32, KernelFile>,
}

impl Frequency {
    pub fn open(cpu_directory: PathBuf) -> Result<Self> {
        if !cpu_directory.join("cpu0/cpufreq/scaling_cur_freq").exists() {
            return Err(Error::unavailable(
                "the kernel has no cpufreq driver for this machine",
                "measure on bare metal, with frequency control left to the operating system",
            ));
        }
        Ok(Self { cpu_directory, files: BTreeMap::new() })
    }

    /// The mean in kHz over CPUs, each weighted by the CPU seconds spent on it.
    pub fn mean(&mut self, seconds_on_cpus: impl Iterator<Item = (u32, f64)>) -> Option<f64> {
        let (mut weighted, mut weights) = (0.0, 0.0);
        for (cpu, seconds) in seconds_on_cpus.filter(|(_, seconds)| *seconds > 0.0) {
            let keep_open = self.files.len() < KEPT_OPEN;
            let file = self.files.entry(cpu).or_insert_with(|| {
                let path = self.cpu_directory.join(format!("cpu{cpu}/cpufreq/scaling_cur_freq"));
                KernelFile::new(path).keep_open(keep_open)
            });
            weighted += seconds * file.number().ok().filter(|rate| POSSIBLE.contains(rate))? as f64;
            weights += seconds;
        }
        (weights > 0.0).then(|| weighted / weights)
    }
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::testkit::put;

    use super::*;

    #[test]
    fn cpus_weigh_by_their_use() {
        let root = tempfile::tempdir().unwrap();
        assert!(Frequency::open(root.path().into()).is_err());
        put(root.path(), "cpu0/cpufreq/scaling_cur_freq", 1_000_000).unwrap();
        put(root.path(), "cpu5/cpufreq/scaling_cur_freq", 3_000_000).unwrap();
        let mut frequency = Frequency::open(root.path().into()).unwrap();
        assert_eq!(frequency.mean([(0, 1.0), (5, 3.0)].into_iter()), Some(2_500_000.0));
        assert_eq!(frequency.mean([(0, 0.0)].into_iter()), None);
        for unknown in ["0", "4294967295", "<unknown>"] {
            put(root.path(), "cpu5/cpufreq/scaling_cur_freq", unknown).unwrap();
            assert_eq!(frequency.mean([(0, 1.0), (5, 3.0)].into_iter()), None, "{unknown}");
        }
    }
}
