//! Whose are the processes that NVML lists.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use perfrig_machine::process::{Stat, is_gone, is_in_container, lineage, variable};

/// By its value a rank knows the processes of the others.
pub const PASS_VARIABLE: &str = "PERFRIG_NVIDIA_PASS";
/// The start of the name of the process that works for all clients of the Multi-Process Service.
const MPS_SERVER: &str = "nvidia-cuda-mps";

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    ThisRank,
    OtherRank,
    OutsideJob,
    Unknown(&'static str),
    /// It has ended since it was listed.
    Nobody,
}

pub struct Owners {
    pass: String,
    /// The process from which this rank's descend.
    pub ancestor: u32,
    is_in_container: bool,
    /// With each, whether it has been asked for since `forget_ended`.
    known: BTreeMap<u32, (Owner, bool)>,
}

impl Owners {
    pub fn new(sysroot: &Path, pass: &OsStr) -> Self {
        Self {
            pass: pass.to_string_lossy().into(),
            ancestor: std::process::id(),
            is_in_container: is_in_container(sysroot),
            known: BTreeMap::new(),
        }
    }

    pub fn of(&mut self, pid: u32) -> Owner {
        let owner = self.known.get(&pid).map_or_else(|| self.find(pid), |(owner, _)| *owner);
        self.known.insert(pid, (owner, true));
        owner
    }

    pub fn forget_ended(&mut self) {
        self.known.retain(|_, (_, is_listed)| std::mem::take(is_listed));
    }

    fn find(&self, pid: u32) -> Owner {
        let line = lineage(pid);
        let is_marked = |pid: &u32| variable(*pid, PASS_VARIABLE).as_ref() == Some(&self.pass);
        if Stat::of(pid).is_some_and(|stat| stat.name().starts_with(MPS_SERVER)) {
            Owner::Unknown("an MPS server hides whose work it does")
        } else if line.contains(&self.ancestor) {
            Owner::ThisRank
        } else if line.iter().any(is_marked) {
            Owner::OtherRank
        } else if self.is_in_container {
            Owner::Unknown("the driver gives process ids from outside this container")
        } else if is_gone(pid) {
            Owner::Nobody
        } else {
            Owner::OutsideJob
        }
    }
}
