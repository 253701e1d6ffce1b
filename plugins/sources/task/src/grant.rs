//! What the job was given on this node: by Slurm, by its control groups and by the machine.

use std::path::Path;

use perfrig_machine::process::number_field;
use perfrig_machine::{MIB, cpus, read_line};
use perfrig_sdk::{Metric, Scope};

/// `variable` looks up the environment.
pub fn metrics(root: &Path, variable: impl Fn(&str) -> Option<String>) -> Vec<Metric> {
    let number = |name| variable(name)?.parse::<u64>().ok().filter(|it| *it > 0);
    let cpus = number("SLURM_CPUS_ON_NODE");
    let request = number("SLURM_MEM_PER_NODE")
        .or_else(|| number("SLURM_MEM_PER_CPU")?.checked_mul(cpus?))
        .map(|mebibytes| mebibytes as f64 * MIB);
    let siblings = || {
        let list =
            read_line(root.join("sys/devices/system/cpu/cpu0/topology/thread_siblings_list"));
        Some(cpus::parse(&list?)?.len() as f64)
    };
    let facts = [
        ("AllocatedCPUs", cpus.map(|it| it as f64), ""),
        ("ThreadsPerCore", cpus.and_then(|_| siblings()), ""),
        ("AllocatedGPUs", number("SLURM_GPUS_ON_NODE").map(|it| it as f64), ""),
        ("MemoryRequest", request, "B"),
        ("MemoryLimit", memory_limit(root).map(|it| it as f64), "B"),
    ];
    let metric =
        |(name, value, unit): (_, Option<_>, _)| Some(Metric::new(name, value?, unit, Scope::Node));
    facts.into_iter().filter_map(metric).collect()
}

/// The least of the node's memory and the limits of the control groups above this process.
fn memory_limit(root: &Path) -> Option<u64> {
    let installed = read_line(root.join("proc/meminfo"))
        .and_then(|text| number_field(&text, "MemTotal")?.checked_mul(1024));
    let memberships = read_line(root.join("proc/self/cgroup")).unwrap_or_default();
    let limits = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|it| it == "memory") => {
                ("sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let limit = |group: &Path| read_line(root.join(mount).join(group).join(file))?.parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit).min()
    });
    // Version 1 writes a huge number for no limit, which only the node's own size can expose.
    installed.map(|installed| limits.fold(installed, u64::min))
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::testkit::put;

    use super::*;

    fn granted(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Vec<(String, f64)> {
        let root = tempfile::tempdir().unwrap();
        put(root.path(), "proc/meminfo", "MemTotal:  1000 kB").unwrap();
        files.iter().for_each(|(name, text)| put(root.path(), name, text).unwrap());
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.into());
        metrics(root.path(), variable).into_iter().map(|it| (it.name, it.value)).collect()
    }

    #[test]
    fn the_tightest_limit_above_the_process_counts() {
        let second = [
            ("proc/self/cgroup", "0::/job/step/task"),
            ("sys/fs/cgroup/job/memory.max", "4096"),
            ("sys/fs/cgroup/job/step/memory.max", "8192"),
            ("sys/fs/cgroup/job/step/task/memory.max", "max"),
        ];
        assert_eq!(granted(&second, &[]), [("MemoryLimit".into(), 4096.0)]);
        let first = |limit| {
            let file = "sys/fs/cgroup/memory/job/memory.limit_in_bytes";
            granted(&[("proc/self/cgroup", "3:cpu:/\n2:memory:/job\n0::/"), (file, limit)], &[])
        };
        assert_eq!(first("2048")[0].1, 2048.0);
        assert_eq!(first("9223372036854771712")[0].1, 1_024_000.0);
    }

    #[test]
    fn a_request_for_each_cpu_is_multiplied() {
        let siblings = [("sys/devices/system/cpu/cpu0/topology/thread_siblings_list", "0,64")];
        let found = granted(&siblings, &[("SLURM_CPUS_ON_NODE", "8"), ("SLURM_MEM_PER_CPU", "2")]);
        let values: Vec<f64> = found.iter().map(|it| it.1).collect();
        assert_eq!(values, [8.0, 2.0, 16.0 * MIB, 1_024_000.0]);
    }
}
