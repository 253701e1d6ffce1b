//! Numbers for the whole pass that `/proc` cannot give row by row.

use perfrig_machine::process::{self, number_field};
use perfrig_machine::read_line;
use perfrig_sdk::{Metric, Results, Scope};

use crate::tree::{Levels, Tree};

/// What the held process touches between being looked at and its `exec`, at most. On a busy node
/// it has not run at all by then, and the kernel maps code in large pieces.
const PRE_EXEC_GROWTH_KIB: u64 = 6 << 10;

/// The kernel's peak for a process includes its life before `exec`, as a copy of perfrig.
pub fn peak_before_exec(held: u32) -> u64 {
    let status = read_line(format!("/proc/{held}/status")).unwrap_or_default();
    number_field(&status, "VmHWM").unwrap_or(0) + PRE_EXEC_GROWTH_KIB
}

pub fn report(tree: &Tree, peaks: Option<Levels>, peak_before_exec: u64, results: &mut Results) {
    let mut usage = results.usage;
    for survivor in &tree.processes {
        let stat = &survivor.stat;
        usage.user_seconds += process::seconds(stat.user_ticks + stat.children_user_ticks);
        usage.system_seconds += process::seconds(stat.system_ticks + stat.children_system_ticks);
        for thread in process::threads(survivor.pid) {
            let status = read_line(format!("/proc/{thread}/status")).unwrap_or_default();
            let number = |name| number_field(&status, name).unwrap_or(0);
            usage.max_rss_kib = usage.max_rss_kib.max(number("VmHWM"));
            usage.voluntary_switches += number("voluntary_ctxt_switches");
            usage.involuntary_switches += number("nonvoluntary_ctxt_switches");
        }
    }
    if let Some(Levels { processes, .. }) = tree.levels() {
        results.remarks.note(format!(
            "The program left {processes} of its processes running. They count until it ended."
        ));
    }

    let mut largest = Metric::new("PeakProcessRSS", usage.max_rss_kib as f64, "KiB", Scope::Task);
    largest.caveat = (usage.max_rss_kib <= peak_before_exec).then(|| "at most".into());
    let several = usage.had_children
        || usage.orphans > 0
        || tree.discarded.is_some()
        || !tree.processes.is_empty()
        || peaks.is_some_and(|peaks| peaks.processes > 1);
    let together = peak_together(&largest, several, peaks.map_or(0, |peaks| peaks.rss_kib));
    results.metrics.extend([largest, together]);
    let mut add = |name, value, unit| {
        results.metrics.push(Metric::new(name, value, unit, Scope::Task));
    };
    add("UserTime", usage.user_seconds, "s");
    add("SystemTime", usage.system_seconds, "s");
    add("VoluntarySwitches", usage.voluntary_switches as f64, "");
    add("InvoluntarySwitches", usage.involuntary_switches as f64, "");
    if let Some(mean) = tree.demand.mean() {
        add("RunnableThreads", mean, "");
    }
    if let Some(peaks) = peaks {
        add("PeakThreads", peaks.threads as f64, "");
        add("PeakProcesses", peaks.processes as f64, "");
        add("PeakCPUsAllowed", peaks.cpus_allowed as f64, "");
    }
}

/// The kernel knows the exact peak of each process, but not of several together.
fn peak_together(largest: &Metric, several: bool, sampled_kib: u64) -> Metric {
    let mut peak = Metric::new("PeakRSS", largest.value, "KiB", Scope::Task);
    peak.caveat = if !several {
        largest.caveat.clone()
    } else if sampled_kib as f64 > largest.value {
        peak.value = sampled_kib as f64;
        Some("sampled; pages that processes share count for each".into())
    } else {
        Some("sampled; several processes together may briefly have used more".into())
    };
    peak
}
