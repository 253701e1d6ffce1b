//! Numbers for the whole pass that `/proc` cannot give row by row.

use std::collections::BTreeSet;

use perfrig_machine::process::{self, MPI_DAEMONS, number_field};
use perfrig_machine::read_line;
use perfrig_sdk::{Metric, Results, Scope, Usage};

use crate::memory::{Ending, Memory};
use crate::tree::{Levels, Tree};

const MOST_NAMES: usize = 3;

fn survivors_note(tree: &Tree) -> Option<String> {
    let living = tree.processes.iter().filter(|process| process.live_threads() > 0);
    let names = living.map(|process| process.stat.name()).filter(|it| !MPI_DAEMONS.contains(it));
    let count = Some(names.clone().count()).filter(|count| *count > 0)?;
    let names = BTreeSet::from_iter(names);
    let more = if names.len() > MOST_NAMES { ", ..." } else { "" };
    let names = Vec::from_iter(names.into_iter().take(MOST_NAMES)).join(", ");
    Some(format!(
        "The program left {count} of its processes running ({names}{more}). The figures end when it did."
    ))
}

pub fn report(tree: &Tree, peaks: Option<Levels>, memory: &Memory, results: &mut Results) {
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
    survivors_note(tree).into_iter().for_each(|note| results.remarks.note(note));

    let had_several = usage.had_children
        || usage.orphans > 0
        || tree.discarded.is_some()
        || !tree.processes.is_empty()
        || peaks.is_some_and(|peaks| peaks.processes > 1);
    let most_processes = tree.forks.most_processes;
    let ending = Ending { largest_kib: usage.max_rss_kib, had_several, most_processes };
    results.metrics.extend(memory.metrics(&ending));
    results.metrics.extend(times_and_peaks(&usage, tree, peaks));
}

/// In a window, the usage that perfrig gives has the living processes too.
pub fn report_window(tree: &Tree, peaks: Option<Levels>, memory: &Memory, results: &mut Results) {
    results.metrics.extend(memory.window_metrics());
    for mut metric in times_and_peaks(&results.usage, tree, peaks) {
        // A thread takes its count with it when it ends.
        metric.caveat = metric.name.ends_with("Switches").then(|| "at least".into());
        results.metrics.push(metric);
    }
}

fn times_and_peaks(usage: &Usage, tree: &Tree, peaks: Option<Levels>) -> Vec<Metric> {
    let mut metrics = Vec::new();
    let mut add = |name, value, unit| metrics.push(Metric::new(name, value, unit, Scope::Task));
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
    metrics
}
