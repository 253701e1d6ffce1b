//! Sets of CPUs, and the kernel's way to write them: `0-3,8`.

use std::collections::BTreeSet;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Linux supports 8192 CPUs at most.
const MAX_CPU: u32 = 65_535;

/// Reads a list in the kernel's form.
pub fn parse(list: &str) -> Option<BTreeSet<u32>> {
    let mut cpus = BTreeSet::new();
    for range in list.trim().split(',').filter(|range| !range.is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        if first > last || last > MAX_CPU {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus)
}

/// Writes a list in the kernel's form.
pub fn format(cpus: &BTreeSet<u32>) -> String {
    let cpus: Vec<u32> = cpus.iter().copied().collect();
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cpus.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")
}

/// The CPUs on which a thread may run.
pub fn allowed(thread: u32) -> Option<BTreeSet<u32>> {
    match sched_getaffinity(Pid::from_raw(thread as i32)) {
        Ok(mask) => {
            let cpus = (0..CpuSet::MAX_CPU).filter(|cpu| mask.is_set(*cpu));
            Some(cpus.take(mask.count() as usize).map(|cpu| cpu as u32).collect())
        }
        // The machine has more CPUs than a `CpuSet` holds.
        Err(rustix::io::Errno::INVAL) => {
            let status = crate::read_line(format!("/proc/{thread}/status"))?;
            parse(crate::process::field(&status, "Cpus_allowed_list")?)
        }
        Err(_) => None,
    }
}

/// Confines a thread, and what it starts from now on, to these CPUs.
pub fn confine(thread: u32, cpus: &[u32]) -> std::io::Result<()> {
    let mut mask = CpuSet::new();
    for cpu in cpus.iter().map(|cpu| *cpu as usize) {
        if cpu >= CpuSet::MAX_CPU {
            return Err(std::io::Error::other(format!("CPU {cpu} is past the first 1024")));
        }
        mask.set(cpu);
    }
    Ok(sched_setaffinity(Pid::from_raw(thread as i32), &mask)?)
}

/// Whether the time-stamp counter runs at one rate, and the kernel finds it the same on all cores.
pub fn has_steady_tsc() -> bool {
    let sources = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
    cfg!(target_arch = "x86_64")
        && crate::files::read_line(sources)
            .is_some_and(|names| names.split(' ').any(|it| it == "tsc"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn affinity_agrees_with_proc() {
        let status = crate::read_line("/proc/thread-self/status").unwrap();
        let listed = crate::process::field(&status, "Cpus_allowed_list").unwrap();
        assert_eq!(format(&allowed(0).unwrap()), listed);
    }

    #[test]
    fn bad_lists_are_refused() {
        for list in ["3-1", "a", "1-", "0-4294967295"] {
            assert_eq!(parse(list), None, "{list}");
        }
    }

    proptest! {
        #[test]
        fn lists_survive_the_round_trip(cpus in prop::collection::btree_set(0..64u32, 0..40)) {
            prop_assert_eq!(parse(&format(&cpus)), Some(cpus));
        }
    }
}
