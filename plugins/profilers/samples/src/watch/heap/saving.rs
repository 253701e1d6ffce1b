//! When to save the profile because memory has grown. The kernel may kill perfrig with the program.

use std::cell::OnceCell;
use std::path::Path;

use perfrig_machine::process::number_field;
use perfrig_machine::{cgroup, cpus, read_line};

/// No limit is so low that less is a danger.
const LEAST_BYTES: u64 = 32 << 20;
/// Far from the limit, only so much is worth a save.
const NOTABLE_BYTES: u64 = 256 << 20;

pub struct Saving {
    ranks: u64,
    saved: u64,
    limit: OnceCell<u64>,
}

/// Slurm's request is that of the control group, unless Slurm watches the job by itself.
fn limit() -> u64 {
    let groups = cgroup::enclosing(Path::new("/"), None, "memory");
    let node = read_line("/proc/meminfo").and_then(|text| number_field(&text, "MemTotal"));
    let request = std::env::var("SLURM_MEM_PER_NODE").ok().and_then(|it| it.parse::<u64>().ok());
    let others = [node.map(|kib| kib << 10), request.map(|mib| mib.saturating_mul(1 << 20))];
    let all = groups.iter().map(cgroup::ControlGroup::memory_limit).chain(others).flatten();
    all.filter(|bytes| *bytes > 0).min().unwrap_or(u64::MAX)
}

impl Saving {
    pub fn new(ranks: u32) -> Self {
        let cpus = read_line("/sys/devices/system/cpu/online").and_then(|list| cpus::parse(&list));
        let cpus = cpus.map_or(1, |cpus| cpus.len() as u64);
        Self { ranks: u64::from(ranks).clamp(1, cpus.max(1)), saved: 0, limit: OnceCell::new() }
    }

    /// If the node's other ranks hold as much.
    fn is_near_limit(&self, bytes: u64) -> bool {
        bytes >= LEAST_BYTES && bytes * self.ranks >= self.limit.get_or_init(limit) / 3
    }

    /// `bytes` are those of the rank now.
    pub fn is_due(&self, bytes: u64) -> bool {
        match self.is_near_limit(bytes) {
            true => bytes > self.saved + self.saved / 8,
            false => bytes >= NOTABLE_BYTES && bytes > 2 * self.saved,
        }
    }

    /// Takes note of a save. True if that may be the last, and so should have source lines.
    pub fn note(&mut self, bytes: u64) -> bool {
        self.saved = self.saved.max(bytes);
        self.is_near_limit(self.saved)
    }
}
