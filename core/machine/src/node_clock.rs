use std::path::Path;

use crate::{KernelFile, process};

/// The CPU time that the node has spent on everything but perfrig.
pub struct NodeClock(KernelFile);

impl NodeClock {
    pub fn new(sysroot: &Path) -> Self {
        Self(KernelFile::new(sysroot.join("proc/stat")))
    }

    /// Only differences mean something.
    pub fn seconds(&mut self) -> Option<f64> {
        let text = self.0.text().ok()?;
        // User, nice and system. Interrupts mostly serve the program's own I/O.
        let fields = text.strip_prefix("cpu ")?.split_whitespace().take(3);
        let busy: Option<f64> = fields.map(|ticks| ticks.parse().ok().map(process::seconds)).sum();
        Some(busy? - process::cpu_seconds(std::process::id())?)
    }
}
