//! Facts about the machine that no plugin's trial shows.

use std::path::Path;

use perfrig_machine::read_line;

use super::{Check, State};

/// Root passes the trial at any level, so this says what the site's users get.
pub fn perf_rights(sysroot: &Path) -> Option<Check> {
    let level: i32 =
        read_line(sysroot.join("proc/sys/kernel/perf_event_paranoid"))?.parse().ok()?;
    let (state, allowed, next) = match level {
        ..=0 => (State::Works, "count everything", None),
        1 => (State::Partly, "count their own programs, but not energy", Some(0)),
        2 => (State::Partly, "count their own programs in user mode only", Some(1)),
        _ => (State::Unavailable, "count nothing", Some(2)),
    };
    let detail = format!("kernel.perf_event_paranoid is {level}: ordinary users may {allowed}");
    let remedy =
        next.map(|it| format!("an administrator can run: sysctl kernel.perf_event_paranoid={it}"));
    Some(Check { remedy, ..Check::new("perf_event rights", state, detail) })
}
