//! Network interfaces, through `/proc/net/dev`.

use std::io;
use std::path::Path;

use perfrig_machine::{KernelFile, Tally, entries, read_line};

use crate::ports::Traffic;

const ARPHRD_INFINIBAND: &str = "32";

pub struct Interfaces {
    file: KernelFile,
    pub names: Vec<String>,
    pub tally: Tally<4>,
}

impl Interfaces {
    /// Starts with every interface that `proc_net_dev` lists.
    pub fn all(proc_net_dev: &Path) -> Self {
        let mut file = KernelFile::new(proc_net_dev);
        let names =
            parse(&file.text().unwrap_or_default()).map(|(name, _)| name.to_owned()).collect();
        Self { file, names, tally: Tally::default() }
    }

    /// Keeps those that together see each packet that enters or leaves the node once.
    pub fn keep_outward(&mut self, sys_class_net: &Path, infiniband_is_counted: bool) {
        let has = |name: &str, file| sys_class_net.join(name).join(file).exists();
        let physical = infiniband_is_counted || self.names.iter().any(|name| has(name, "device"));
        self.names.retain(|name| {
            // In a container there are only virtual interfaces, and they lead outward.
            if name == "lo" || (physical && !has(name, "device")) {
                return false;
            }
            let directory = sys_class_net.join(name);
            // Bonds, bridges and VLANs pass their packets on to a lower interface.
            let stacked = entries(&directory).iter().any(|(file, _)| file.starts_with("lower_"));
            let ip_over_infiniband = infiniband_is_counted
                && read_line(directory.join("type")).as_deref() == Some(ARPHRD_INFINIBAND);
            !stacked && !ip_over_infiniband
        });
    }

    pub fn read(&mut self) -> io::Result<Traffic> {
        if !self.names.is_empty() {
            let text = self.file.text()?;
            let is_counted = |name: &str| self.names.iter().any(|counted| counted == name);
            for (name, traffic) in parse(&text).filter(|(name, _)| is_counted(name)) {
                self.tally.update(name, traffic);
            }
        }
        Ok(self.tally.end_round())
    }
}

pub fn parse(text: &str) -> impl Iterator<Item = (&str, Traffic)> {
    text.lines().filter_map(|line| {
        let (name, numbers) = line.rsplit_once(':')?;
        let mut numbers = numbers.split_ascii_whitespace();
        let mut after = |skipped| numbers.nth(skipped)?.parse::<u64>().ok();
        let (bytes_in, packets_in) = (after(0)?, after(0)?);
        let (bytes_out, packets_out) = (after(6)?, after(0)?);
        Some((name.trim(), [packets_in, packets_out, bytes_in, bytes_out]))
    })
}
