//! The CPUs of a process's cgroup. Unlike its affinity mask, the process cannot widen them.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Component, Path};

use perfrig_machine::cgroup::path_for;
use perfrig_machine::{cpus, topology};

use crate::peer::Process;

/// Whatever is in doubt gives `None`, not all CPUs.
pub(crate) fn cpuset_of(process: &Process, sysroot: &Path) -> Option<BTreeSet<u32>> {
    let cgroups = String::from_utf8(process.read("cgroup").ok()?).ok()?;
    // In version 1, that file shows an ending process in the root cgroup, which has all CPUs. It
    // may have left its connection to another process.
    if process.is_ending() {
        return None;
    }
    // Or another of its threads has called exec since, and lives on under its number.
    if let (Some(path), Ok(own)) = (path_for(&cgroups, "cpuset"), process.read("cpuset"))
        && own.strip_suffix(b"\n") != Some(path.as_bytes())
    {
        return None;
    }
    cpuset(sysroot, &cgroups)
}

fn cpuset(sysroot: &Path, cgroups: &str) -> Option<BTreeSet<u32>> {
    let (mount, file, path) = match path_for(cgroups, "cpuset") {
        Some(path) => ("sys/fs/cgroup/cpuset", "cpuset.effective_cpus", path),
        None => ("sys/fs/cgroup", "cpuset.cpus.effective", path_for(cgroups, "")?),
    };
    let (mount, path) = (sysroot.join(mount), Path::new(path.strip_prefix('/')?));
    // A cgroup outside this process's namespace starts with `..`.
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    if !is_plain || !mount.join(path).join("cgroup.procs").is_file() {
        return None;
    }
    // In version 2, a cgroup without the controller has the CPUs of its nearest ancestor with it.
    for directory in path.ancestors() {
        match std::fs::read_to_string(mount.join(directory).join(file)) {
            Ok(list) => return cpus::parse(&list),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(_) => return None,
        }
    }
    // Only a kernel without cpusets confines nobody.
    let controllers = std::fs::read_to_string(mount.join("cgroup.controllers")).ok()?;
    let has_none = controllers.split_whitespace().all(|name| name != "cpuset");
    topology::online(sysroot).ok().filter(|_| has_none)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cpus_in(files: &[(&str, &str)], cgroups: &str) -> Option<String> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [("../../devices/system/cpu/online", "0-7")].iter().chain(files) {
            let path = root.path().join("sys/fs/cgroup").join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        cpuset(root.path(), cgroups).map(|set| cpus::format(&set))
    }

    #[test]
    fn the_nearest_cpuset_counts_and_doubt_gives_none() {
        let files = [
            ("cgroup.procs", ""),
            ("cpuset.cpus.effective", "0-7\n"),
            ("job/cpuset.cpus.effective", "2-3\n"),
            ("job/a:b/cgroup.procs", ""),
            ("job/odd/cgroup.procs", ""),
            ("job/odd/cpuset.cpus.effective/cgroup.procs", ""),
            ("cpuset/job/cgroup.procs", ""),
            ("cpuset/job/cpuset.effective_cpus", "5\n"),
        ];
        for (cgroups, expected) in [
            ("0::/\n", Some("0-7")),
            ("0::/job/a:b\n", Some("2-3")),
            ("5:cpu,cpuacct:/\n4:cpuset:/job\n0::/\n", Some("5")),
            ("0::/job/gone (deleted)\n", None),
            ("0::/job/..\n", None),
            ("0::/job/odd\n", None),
            ("4:cpuset:/other\n0::/\n", None),
            ("", None),
        ] {
            assert_eq!(cpus_in(&files, cgroups).as_deref(), expected, "{cgroups}");
        }
    }

    #[test]
    fn only_a_kernel_without_cpusets_gives_all_cpus() {
        let with = |list| cpus_in(&[("cgroup.procs", ""), ("cgroup.controllers", list)], "0::/\n");
        assert_eq!([with("cpu io"), with("cpuset io")], [Some("0-7".into()), None]);
        assert_eq!(cpus_in(&[], "0::/\n"), None);
    }
}
