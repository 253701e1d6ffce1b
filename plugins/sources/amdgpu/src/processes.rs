//! The processes that compute on the node's GPUs, and whose they are.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use perfrig_machine::process::{is_gone, is_in_container, lineage, variable};
use perfrig_machine::{entries, read_line};

/// By its value a rank knows the processes of the others.
pub const PASS_VARIABLE: &str = "PERFRIG_AMDGPU_PASS";

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    ThisRank,
    OtherRank,
    OutsideJob,
    /// In a container the driver's process ids mean nothing. What has come since the program
    /// started is most likely the program.
    Newcomer,
}

pub struct Process {
    pub owner: Owner,
    /// The ids of the devices on which it has memory or a queue, with its bytes there.
    pub devices: BTreeMap<u64, u64>,
}

pub struct Processes {
    directory: PathBuf,
    pass: String,
    /// The process from which this rank's descend.
    pub ancestor: u32,
    pub is_in_container: bool,
    known: BTreeMap<u32, Owner>,
}

/// ROCm gives every process files for all devices, so only their contents tell.
fn devices_of(process: &Path) -> BTreeMap<u64, u64> {
    let number = |path: PathBuf| read_line(path)?.parse::<u64>().ok();
    let queues = entries(process.join("queues")).into_iter();
    let with_queue = queues.filter_map(|(_, queue)| Some((number(queue.join("gpuid"))?, 0)));
    let with_memory = entries(process).into_iter().filter_map(|(name, path)| {
        Some((name.strip_prefix("vram_")?.parse().ok()?, number(path).filter(|bytes| *bytes > 0)?))
    });
    with_queue.chain(with_memory).collect()
}

impl Processes {
    pub fn new(root: &Path, pass: &OsStr) -> Self {
        Self {
            directory: root.join("sys/class/kfd/kfd/proc"),
            pass: pass.to_string_lossy().into(),
            ancestor: std::process::id(),
            is_in_container: is_in_container(root),
            known: BTreeMap::new(),
        }
    }

    /// `None` if it has ended, which the driver notices a little later.
    fn owner_of(&self, pid: u32, has_started: bool) -> Option<Owner> {
        if self.is_in_container {
            return Some(if has_started { Owner::Newcomer } else { Owner::OutsideJob });
        }
        let line = lineage(pid);
        if line.contains(&self.ancestor) {
            Some(Owner::ThisRank)
        } else if line.iter().any(|pid| variable(*pid, PASS_VARIABLE).as_ref() == Some(&self.pass))
        {
            Some(Owner::OtherRank)
        } else {
            (!is_gone(pid)).then_some(Owner::OutsideJob)
        }
    }

    pub fn list(&mut self, has_started: bool) -> Vec<Process> {
        let (mut processes, mut listed) = (Vec::new(), BTreeSet::new());
        for (name, path) in entries(&self.directory) {
            let Ok(pid) = name.parse() else { continue };
            let known = self.known.get(&pid).copied();
            let Some(owner) = known.or_else(|| self.owner_of(pid, has_started)) else { continue };
            self.known.insert(pid, owner);
            listed.insert(pid);
            processes.push(Process { owner, devices: devices_of(&path) });
        }
        self.known.retain(|pid, _| listed.contains(pid));
        processes
    }
}
