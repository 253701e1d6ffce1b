//! Sockets, dies, cores, caches and NUMA nodes, as sysfs describes them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{cpus, entries, read_line};

/// Sets of CPUs that have something in common, ordered by their first CPU.
pub type Sets = Vec<Vec<u32>>;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Topology {
    /// The CPUs that are online.
    pub cpus: Vec<u32>,
    pub sockets: Sets,
    pub dies: Sets,
    pub cores: Sets,
    /// Data and unified caches, by rising level.
    pub caches: Vec<Cache>,
    pub numa_nodes: Vec<NumaNode>,
}

/// Caches of one level and size. A hybrid CPU has several such kinds on a level.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Cache {
    pub level: u64,
    pub kind: String,
    pub bytes: Option<u64>,
    pub ways: Option<u64>,
    pub sets: Option<u64>,
    pub line_bytes: Option<u64>,
    pub groups: Sets,
}

#[derive(Clone, Debug, Serialize)]
pub struct NumaNode {
    pub id: u32,
    pub cpus: Vec<u32>,
    pub distances: Vec<u32>,
    pub free_bytes: Option<u64>,
    pub total_bytes: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read the list of CPUs in {}; mount sysfs", .0.display())]
pub struct Unreadable(PathBuf);

fn list(path: PathBuf) -> Option<BTreeSet<u32>> {
    cpus::parse(&read_line(path)?)
}

/// The CPUs that are online.
pub fn online(sysroot: &Path) -> Result<BTreeSet<u32>, Unreadable> {
    let path = sysroot.join("sys/devices/system/cpu/online");
    list(path.clone()).filter(|cpus| !cpus.is_empty()).ok_or(Unreadable(path))
}

/// Which of the sets holds the CPU.
pub fn position(sets: &[Vec<u32>], cpu: u32) -> Option<usize> {
    sets.iter().position(|set| set.contains(&cpu))
}

struct Reader {
    directory: PathBuf,
    online: BTreeSet<u32>,
}

impl Reader {
    /// Reads one file for each set, not for each CPU.
    fn sets(&self, file: &str) -> Sets {
        let (mut sets, mut seen) = (Vec::new(), BTreeSet::new());
        for cpu in &self.online {
            if !seen.contains(cpu)
                && let Some(set) = list(self.directory.join(format!("cpu{cpu}/{file}")))
            {
                let is_new = |cpu: &u32| self.online.contains(cpu) && seen.insert(*cpu);
                sets.push(set.into_iter().filter(is_new).collect::<Vec<_>>());
            }
        }
        sets.retain(|set| !set.is_empty());
        sets
    }

    fn caches(&self) -> Vec<Cache> {
        let mut caches: Vec<Cache> = Vec::new();
        let first = self.online.first().copied().unwrap_or(0);
        let indices = entries(self.directory.join(format!("cpu{first}/cache")));
        for (index, path) in indices.iter().filter(|(name, _)| name.starts_with("index")) {
            let Some(kind) = read_line(path.join("type")).filter(|kind| kind != "Instruction")
            else {
                continue;
            };
            for group in self.sets(&format!("cache/{index}/shared_cpu_list")) {
                let path = self.directory.join(format!("cpu{}/cache/{index}", group[0]));
                let number = |file: &str| -> Option<u64> {
                    read_line(path.join(file))?.trim_end_matches('K').parse().ok()
                };
                let level = number("level").unwrap_or(0);
                let bytes = number("size").map(|kib| kib.saturating_mul(1024));
                match caches.iter_mut().find(|cache| (cache.level, cache.bytes) == (level, bytes)) {
                    Some(alike) => alike.groups.push(group),
                    None => caches.push(Cache {
                        level,
                        kind: kind.clone(),
                        bytes,
                        ways: number("ways_of_associativity"),
                        sets: number("number_of_sets"),
                        line_bytes: number("coherency_line_size"),
                        groups: vec![group],
                    }),
                }
            }
        }
        caches.sort_by_key(|cache| cache.level);
        caches
    }
}

fn numa_node((name, path): (String, PathBuf)) -> Option<NumaNode> {
    let id = name.strip_prefix("node")?.parse().ok()?;
    let memory = read_line(path.join("meminfo")).unwrap_or_default();
    let bytes = |label: &str| {
        let kib: u64 = memory.split_once(label)?.1.split_whitespace().next()?.parse().ok()?;
        kib.checked_mul(1024)
    };
    let distances = read_line(path.join("distance")).unwrap_or_default();
    Some(NumaNode {
        id,
        cpus: list(path.join("cpulist"))?.into_iter().collect(),
        distances: distances.split_whitespace().filter_map(|word| word.parse().ok()).collect(),
        free_bytes: bytes("MemFree:"),
        total_bytes: bytes("MemTotal:"),
    })
}

impl Topology {
    pub fn read(sysroot: &Path) -> Result<Self, Unreadable> {
        let directory = sysroot.join("sys/devices/system/cpu");
        let reader = Reader { directory, online: online(sysroot)? };
        let cpus: Vec<u32> = reader.online.iter().copied().collect();
        let whole = |file: &str| {
            let sets = reader.sets(file);
            (sets.iter().map(Vec::len).sum::<usize>() == cpus.len()).then_some(sets)
        };
        let sockets = whole("topology/core_siblings_list").unwrap_or_else(|| vec![cpus.clone()]);
        let cores = whole("topology/thread_siblings_list")
            .unwrap_or_else(|| cpus.iter().map(|cpu| vec![*cpu]).collect());
        // Where the architecture has no dies, some kernels make each CPU one.
        let has_dies = read_line(reader.directory.join(format!("cpu{}/topology/die_id", cpus[0])))
            .is_some_and(|id| id != "-1");
        let dies = has_dies.then(|| whole("topology/die_cpus_list")).flatten();
        let nodes = entries(sysroot.join("sys/devices/system/node")).into_iter();
        let mut numa_nodes: Vec<_> = nodes.filter_map(numa_node).collect();
        numa_nodes.sort_by_key(|node| node.id);
        let (dies, caches) = (dies.unwrap_or_else(|| sockets.clone()), reader.caches());
        Ok(Self { cpus, sockets, dies, cores, caches, numa_nodes })
    }

    /// The CPUs that share each last-level cache. Sockets, if sysfs shows no cache.
    pub fn last_level_caches(&self) -> Sets {
        let Some(last) = self.caches.last() else { return self.sockets.clone() };
        let kinds = self.caches.iter().filter(|cache| cache.level == last.level);
        let mut sets: Sets = kinds.flat_map(|cache| cache.groups.clone()).collect();
        sets.sort();
        sets
    }

    /// The CPUs of each NUMA node that has some.
    pub fn memory_domains(&self) -> Sets {
        let sets = self.numa_nodes.iter().map(|node| node.cpus.clone());
        let sets: Sets = sets.filter(|set| !set.is_empty()).collect();
        if sets.is_empty() { vec![self.cpus.clone()] } else { sets }
    }

    /// The CPUs of `set`, with the threads of each core next to each other.
    pub fn by_core(&self, set: &[u32]) -> Vec<u32> {
        let set: BTreeSet<_> = set.iter().collect();
        self.cores.iter().flatten().filter(|cpu| set.contains(cpu)).copied().collect()
    }
}
