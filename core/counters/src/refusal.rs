use std::io;

use perfrig_machine::read_line;
use perfrig_sdk::{Error, PerfEvent};
use rustix::io::Errno;

/// What a counter is to see. Each value is the highest `perf_event_paranoid` that allows it.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    OwnProgram = 2,
    KernelMode = 1,
    WholeCpu = 0,
}

/// Turns an error of `perf_event_open` into its cause and remedy.
pub fn explain_refusal(error: &io::Error, need: Need) -> Error {
    let paranoid = read_line("/proc/sys/kernel/perf_event_paranoid");
    explain(error, need as i32, paranoid.and_then(|level| level.parse().ok()))
}

/// The same for an event that was to follow a program, or with `whole_cpu` to count all that runs.
pub fn explain_event(error: &io::Error, event: &PerfEvent, whole_cpu: bool) -> Error {
    let need = match (whole_cpu, event.exclude_kernel) {
        (true, _) => Need::WholeCpu,
        (false, true) => Need::OwnProgram,
        (false, false) => Need::KernelMode,
    };
    explain_refusal(error, need)
}

pub(crate) fn no_pmu(name: &str) -> Error {
    match name {
        "cpu" => Error::unavailable(
            "the kernel sees no hardware PMU, as is usual in a virtual machine",
            "measure on bare metal, or have the hypervisor pass the PMU through",
        ),
        _ => Error::unavailable(
            format!(
                "the kernel has no {} PMU",
                name.replace(char::is_numeric, "").trim_end_matches('_')
            ),
            "that needs bare metal, and the PMU's driver loaded",
        ),
    }
}

fn explain(error: &io::Error, allowed: i32, paranoid: Option<i32>) -> Error {
    match (Errno::from_io_error(error), paranoid) {
        (Some(Errno::ACCESS | Errno::PERM), Some(level)) if level > allowed => Error::unavailable(
            format!("kernel.perf_event_paranoid is {level}"),
            format!("an administrator can run: sysctl kernel.perf_event_paranoid={allowed}"),
        ),
        (Some(Errno::ACCESS | Errno::PERM), _) => Error::unavailable(
            "a seccomp filter or security module forbids perf_event_open",
            "start the container with CAP_PERFMON, or have the policy allow that call",
        ),
        (Some(Errno::NOSYS), _) => Error::unavailable(
            "this kernel has no perf_event interface",
            "use a kernel built with CONFIG_PERF_EVENTS",
        ),
        (Some(Errno::NOENT | Errno::NODEV | Errno::OPNOTSUPP | Errno::INVAL), _) => {
            Error::unavailable("this processor has no such event", "")
        }
        (Some(Errno::MFILE), _) => Error::unavailable("too many open files", "raise ulimit -n"),
        _ => Error::unavailable(format!("perf_event_open failed: {error}"), ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_setting_is_blamed_only_when_it_is_the_cause() {
        let denied = io::Error::from(Errno::ACCESS);
        let strict = explain(&denied, 2, Some(3));
        assert_eq!(strict.reason(), "kernel.perf_event_paranoid is 3");
        assert!(strict.remedy().ends_with("perf_event_paranoid=2"));
        assert!(explain(&denied, 2, Some(2)).reason().contains("seccomp"));
    }
}
