//! The statistics of the NFS client: what went to and came from the servers.

use std::collections::HashMap;
use std::io;
use std::time::Instant;

use perfrig_machine::{KernelFile, Tally};
use perfrig_sdk::Context;

use crate::statistics::{Io, Statistics};

pub struct Nfs {
    mountstats: KernelFile,
    mountinfo: KernelFile,
    /// The device number behind each mount point. Bind mounts share it, and their statistics.
    devices: HashMap<String, String>,
    mounted: bool,
    opened: Instant,
}

pub fn find(context: &mut Context) -> Option<Box<dyn Statistics>> {
    let mut mountstats = KernelFile::new(context.path("/proc/self/mountstats"));
    let text = mountstats.text().ok()?;
    let mounted = !parse(&text).is_empty();
    // The automounter may bring NFS in later. systemd has it mount binfmt_misc everywhere.
    let automounts = |line: &str| line.contains(" fstype autofs") && !line.contains("binfmt_misc");
    if !mounted && !text.lines().any(automounts) {
        return None;
    }
    let mountinfo = KernelFile::new(context.path("/proc/self/mountinfo"));
    Some(Box::new(Nfs {
        mountstats,
        mountinfo,
        devices: HashMap::new(),
        mounted,
        opened: Instant::now(),
    }))
}

impl Statistics for Nfs {
    fn read(&mut self, thorough: bool, tally: &mut Tally<4>) -> io::Result<()> {
        if !self.mounted && !thorough {
            return Ok(());
        }
        let text = self.mountstats.text()?;
        let mounts = parse(&text);
        self.mounted = !mounts.is_empty();
        if mounts.iter().any(|mount| !self.devices.contains_key(mount.point)) {
            let device = |line: &str| {
                let mut words = line.split(' ');
                let (device, point) = (words.nth(2)?, words.nth(1)?);
                Some((point.to_owned(), device.to_owned()))
            };
            self.devices = self.mountinfo.text()?.lines().filter_map(device).collect();
        }
        let known = mounts.iter().filter_map(|mount| Some((self.devices.get(mount.point)?, mount)));
        for (device, mount) in known.collect::<HashMap<_, _>>() {
            // A new mount may share the statistics of an old one in another namespace.
            if mount.age_seconds > self.opened.elapsed().as_secs() + 1 {
                tally.adopt(device, mount.io);
            }
            tally.update(device, mount.io);
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Mount<'a> {
    point: &'a str,
    age_seconds: u64,
    pub io: Io,
}

pub fn parse(mountstats: &str) -> Vec<Mount<'_>> {
    let mut mounts: Vec<Mount> = Vec::new();
    let mut in_nfs = false;
    for line in mountstats.lines() {
        let mut words = line.split_ascii_whitespace();
        let first = words.next();
        if first == Some("device") {
            // device SOURCE mounted on POINT with fstype TYPE
            let (point, kind) = (words.nth(3), words.nth(2));
            in_nfs = matches!(kind, Some("nfs" | "nfs4"));
            mounts
                .extend(point.filter(|_| in_nfs).map(|point| Mount { point, ..Mount::default() }));
        } else if in_nfs && let Some(mount) = mounts.last_mut() {
            let [reads, read, writes, written] = &mut mount.io;
            let mut after =
                |skipped| words.nth(skipped).and_then(|word| word.parse().ok()).unwrap_or(0);
            match first {
                // The fifth and sixth are the servers' bytes. Those before include the page cache.
                Some("bytes:") => (*read, *written) = (after(4), after(0)),
                Some("READ:" | "READ_PLUS:") => *reads = reads.saturating_add(after(0)),
                Some("age:") => mount.age_seconds = after(0),
                Some("WRITE:") => *writes = after(0),
                _ => {}
            }
        }
    }
    mounts
}
