//! What `ulimit -v`, `-d` and `-u` leave to this process.

use rustix::process::{Resource, getrlimit, getuid};

use crate::{entries, process, read_line};

/// What a call path takes at most, from its recording to the merged profile.
const BYTES_PER_PATH: u64 = 2048;

/// Above this, a limit on processes is not worth reading every process's status for.
const FEW_TASKS: u64 = 512;

/// How many more processes and threads this user may have. `None` if there is no low limit.
pub fn spare_tasks() -> Option<u64> {
    let user = Some(getuid()).filter(|user| !user.is_root())?.as_raw().to_string();
    let limit = getrlimit(Resource::Nproc).current.filter(|limit| *limit <= FEW_TASKS)?;
    let processes = entries("/proc").into_iter().filter(|(name, _)| name.parse::<u32>().is_ok());
    let own_threads = |status: String| {
        let is_own = process::field(&status, "Uid")?.split_whitespace().next()? == user;
        process::number_field(&status, "Threads").filter(|_| is_own)
    };
    let statuses = processes.filter_map(|(_, path)| read_line(path.join("status")));
    Some(limit.saturating_sub(statuses.filter_map(own_threads).sum()))
}

/// How many more bytes it may map. `None` if there is no limit.
pub fn spare_memory() -> Option<u64> {
    let spare = |resource, used| {
        let limit = getrlimit(resource).current?;
        let status = read_line("/proc/self/status").unwrap_or_default();
        let kib = process::number_field(&status, used);
        Some(limit.saturating_sub(kib.unwrap_or(0) * 1024))
    };
    [spare(Resource::As, "VmSize"), spare(Resource::Data, "VmData")].into_iter().flatten().min()
}

/// `wanted`, or as many call paths as the limits have room for.
pub fn affordable_paths(wanted: u64) -> u64 {
    spare_memory().map_or(wanted, |spare| wanted.min((spare / BYTES_PER_PATH).max(100)))
}

/// What lets a profile have more call paths.
pub fn remedy_for_paths() -> &'static str {
    match spare_memory() {
        Some(_) => "raise --path-limit, and ulimit -v or -d",
        None => "raise --path-limit",
    }
}
