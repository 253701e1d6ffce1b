//! The machine for which groups are resolved. Each part is read when it is first needed.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use perfrig_machine::identity::Identity;
use perfrig_machine::topology::{Topology, position};

use crate::Pmu;

/// What CPU files call the PMUs of the cores, whatever their names are in sysfs.
pub const CORE_PMU: &str = "cpu";

pub struct Machine {
    pub sysroot: PathBuf,
    /// `None` if the model is not this machine's, whose files then say nothing.
    pub identity: Option<Identity>,
    topology: OnceCell<Option<Topology>>,
    pmus: OnceCell<Vec<Pmu>>,
}

impl Machine {
    pub fn new(sysroot: PathBuf, identity: Option<Identity>) -> Self {
        Self { sysroot, identity, topology: OnceCell::new(), pmus: OnceCell::new() }
    }

    pub fn is_foreign(&self) -> bool {
        self.identity.is_none()
    }

    pub fn topology(&self) -> Option<&Topology> {
        let read = || Topology::read(&self.sysroot).ok().filter(|_| !self.is_foreign());
        self.topology.get_or_init(read).as_ref()
    }

    pub fn clock_hz(&self) -> Option<f64> {
        let identity = self.identity.as_ref()?;
        let measured = (self.sysroot == Path::new("/")).then(crate::clock::time_stamp_hz);
        measured.flatten().or_else(|| identity.nominal_hz(&self.sysroot))
    }

    pub fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| match self.is_foreign() {
            true => Vec::new(),
            false => Pmu::all(&self.sysroot.join(&Pmu::DEVICES[1..])),
        })
    }

    /// Several only for the cores of a hybrid CPU.
    pub fn pmus_named(&self, name: &str) -> Vec<&Pmu> {
        let fits = |pmu: &&Pmu| pmu.name() == name || name == CORE_PMU && pmu.is_core();
        self.pmus().iter().filter(fits).collect()
    }

    /// The numbers that `#` has among the PMUs that fit a pattern such as `uncore_imc_#`.
    pub fn box_numbers(&self, pattern: &str) -> BTreeSet<u32> {
        let Some((before, after)) = pattern.split_once('#') else { return BTreeSet::new() };
        let number = |pmu: &Pmu| pmu.name().strip_prefix(before)?.strip_suffix(after)?.parse().ok();
        self.pmus().iter().filter_map(number).filter(|number| *number < 512).collect()
    }

    /// The first PMU that fits a name or a pattern.
    pub fn first_pmu(&self, pattern: &str) -> Option<&Pmu> {
        let number = self.box_numbers(pattern).first().copied().unwrap_or(0);
        self.pmus_named(&pattern.replace('#', &number.to_string())).first().copied()
    }

    /// The CPUs for which each CPU of a PMU's mask stands: the widest kind of domain that holds
    /// no two of them.
    pub fn domains(&self, mask: &BTreeSet<u32>) -> Vec<(u32, Vec<u32>)> {
        let alone = || mask.iter().map(|cpu| (*cpu, vec![*cpu])).collect();
        let Some(topology) = self.topology() else { return alone() };
        let (caches, memories) = (topology.last_level_caches(), topology.memory_domains());
        let mut kinds = [&topology.sockets, &topology.dies, &caches, &memories, &topology.cores];
        kinds.sort_by_key(|sets| sets.len());
        let parted = |sets: &Vec<Vec<u32>>| {
            let homes: Vec<usize> =
                mask.iter().map(|cpu| position(sets, *cpu)).collect::<Option<_>>()?;
            let is_parted = homes.iter().collect::<BTreeSet<_>>().len() == mask.len();
            is_parted
                .then(|| mask.iter().zip(homes).map(|(cpu, at)| (*cpu, sets[at].clone())).collect())
        };
        // A machine without NUMA has one memory domain, but no counter spans sockets.
        kinds
            .into_iter()
            .filter(|sets| sets.len() >= topology.sockets.len())
            .find_map(parted)
            .unwrap_or_else(alone)
    }
}
