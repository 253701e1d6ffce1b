//! The CPUs that this process may use, among those of the machine.

use std::collections::BTreeSet;
use std::path::Path;

use crate::cpus;
use crate::topology::{Topology, Unreadable, online};

pub struct OwnCpus {
    pub topology: Topology,
    pub usable: BTreeSet<u32>,
}

impl OwnCpus {
    /// This machine's affinity says nothing about another's files.
    pub fn usable(sysroot: &Path) -> Result<BTreeSet<u32>, Unreadable> {
        let is_bound = sysroot == Path::new("/")
            && std::env::var_os("LIKWID_IGNORE_CPUSET").is_none_or(|value| value == "0");
        cpus::allowed(0).filter(|_| is_bound).map_or_else(|| online(sysroot), Ok)
    }

    pub fn read(sysroot: &Path) -> Result<Self, Unreadable> {
        Ok(Self { topology: Topology::read(sysroot)?, usable: Self::usable(sysroot)? })
    }

    /// The first usable CPU of each socket in `list`, or of each that has one.
    pub fn one_of_each_socket(&self, list: Option<&str>) -> Result<Vec<u32>, String> {
        let first_cpu = |socket: &u32| {
            let cpus = self.topology.sockets.get(*socket as usize)?;
            cpus.iter().copied().find(|cpu| self.usable.contains(cpu))
        };
        let sockets = 0..self.topology.sockets.len() as u32;
        let own: BTreeSet<u32> = sockets.filter(|socket| first_cpu(socket).is_some()).collect();
        let chosen =
            list.map_or(Some(own.clone()), cpus::parse).filter(|chosen| !chosen.is_empty());
        let cpus = chosen.and_then(|sockets| sockets.iter().map(first_cpu).collect());
        cpus.ok_or_else(|| format!("choose among sockets {}", cpus::format(&own)))
    }
}
