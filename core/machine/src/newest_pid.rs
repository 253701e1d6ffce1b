//! The node's newest process id, which tells cheaply whether anything has started.

use crate::KernelFile;

pub struct NewestPid {
    loadavg: KernelFile,
    /// At the last two readings, the later one last.
    pub readings: [Option<u32>; 2],
}

impl Default for NewestPid {
    fn default() -> Self {
        Self { loadavg: KernelFile::new("/proc/loadavg"), readings: [None; 2] }
    }
}

impl NewestPid {
    /// True twice after a fork, because a child has its id before its parent lists it.
    pub fn has_changed(&mut self) -> bool {
        let text = self.loadavg.text().unwrap_or_default();
        let newest = text.split_whitespace().nth(4).and_then(|pid| pid.parse().ok());
        let has_changed = newest.is_none() || self.readings != [newest; 2];
        self.readings = [self.readings[1], newest];
        has_changed
    }
}
