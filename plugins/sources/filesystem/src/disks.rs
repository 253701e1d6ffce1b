//! Block devices, through `/proc/diskstats`.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use perfrig_machine::{KernelFile, Tally, entries};
use perfrig_sdk::Context;

use crate::statistics::{Io, Statistics};

/// The kernel's sector, whatever the device's is.
const SECTOR_BYTES: u64 = 512;

pub struct Disks {
    diskstats: KernelFile,
    sys_block: PathBuf,
    /// For each device met so far, whether it counts.
    counted: HashMap<String, bool>,
}

pub fn find(context: &mut Context) -> Option<Box<dyn Statistics>> {
    let diskstats = KernelFile::new(context.path("/proc/diskstats"));
    let mut disks = Disks { diskstats, sys_block: context.path("/sys/block"), counted: [].into() };
    disks.read(true, &mut Tally::default()).ok()?;
    disks.counted.values().any(|counts| *counts).then(|| Box::new(disks) as _)
}

impl Statistics for Disks {
    fn read(&mut self, _thorough: bool, tally: &mut Tally<4>) -> io::Result<()> {
        let text = self.diskstats.text()?;
        for (name, io) in parse(&text) {
            if !self.counted.contains_key(name) {
                self.counted.insert(name.into(), is_physical(name, &self.sys_block, &text));
            }
            if self.counted[name] {
                tally.update(name, io);
            }
        }
        Ok(())
    }
}

/// Whether I/O ends at this device, instead of passing on to another or staying in memory.
fn is_physical(name: &str, sys_block: &Path, diskstats: &str) -> bool {
    const NOT_DISKS: [&str; 7] = ["loop", "ram", "zram", "zd", "dm-", "md", "drbd"];
    if NOT_DISKS.iter().any(|prefix| name.starts_with(prefix)) {
        return false;
    }
    // With NVMe multipath, nvme0n1 may repeat what its paths nvme0c0n1 and nvme0c1n1 count.
    if multipath_head(name).is_some() {
        return true;
    }
    if parse(diskstats).any(|(other, _)| multipath_head(other).as_deref() == Some(name)) {
        return false;
    }
    // Partitions are not in /sys/block.
    let directory = sys_block.join(name.replace('/', "!"));
    directory.exists() && entries(directory.join("slaves")).is_empty()
}

fn multipath_head(name: &str) -> Option<String> {
    let (subsystem, rest) = name.strip_prefix("nvme")?.split_once('c')?;
    Some(format!("nvme{subsystem}n{}", rest.split_once('n')?.1))
}

pub fn parse(diskstats: &str) -> impl Iterator<Item = (&str, Io)> {
    diskstats.lines().filter_map(|line| {
        let mut words = line.split_ascii_whitespace();
        let name = words.nth(2)?;
        let mut after = |skipped| words.nth(skipped)?.parse::<u64>().ok();
        let (reads, read) = (after(0)?, after(1)?.checked_mul(SECTOR_BYTES)?);
        let (writes, written) = (after(1)?, after(1)?.checked_mul(SECTOR_BYTES)?);
        Some((name, [reads, read, writes, written]))
    })
}
