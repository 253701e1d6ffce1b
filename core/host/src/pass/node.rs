//! The node on which this rank runs.

use std::path::Path;

use perfrig_experiment::Node;
use perfrig_machine::{KernelFile, process};

pub fn this_node() -> Node {
    let uname = rustix::system::uname();
    let host = uname.nodename().to_string_lossy();
    let slurm_name = perfrig_batch::slurm::node_name();
    let name = slurm_name.as_deref().unwrap_or_else(|| host.split('.').next().unwrap_or_default());
    // It names a group in HDF5 and a cell in sh5util's CSV, which has no quoting.
    let plain = |it: char| if it.is_ascii_alphanumeric() || "._-".contains(it) { it } else { '_' };
    let name: String = name.trim_start_matches('.').chars().map(plain).take(255).collect();
    Node {
        name: if name.is_empty() { "localhost".into() } else { name },
        architecture: uname.machine().to_string_lossy().into(),
        kernel: uname.release().to_string_lossy().into(),
    }
}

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
        let busy: Option<f64> = fields.map(|it| it.parse().ok().map(process::seconds)).sum();
        Some(busy? - process::cpu_seconds(std::process::id())?)
    }
}
