//! Bounds on the memory that a node's ranks used together.

use perfrig_experiment::Rank;
use perfrig_sdk::check::Memory;

use super::recorded::{column, task_metric};

fn bytes(rank: &Rank, name: &str) -> Option<f64> {
    task_metric(rank, name).map(|kib| kib * 1024.0)
}

fn sampled_peak(rank: &Rank) -> Option<f64> {
    Some(column(rank, "Tasks", "RSS")?.peak? * 1024.0)
}

pub fn peak(rank: &Rank) -> Option<f64> {
    bytes(rank, "PeakRSS").or(sampled_peak(rank))
}

/// The most that it was seen to hold and that the kernel cannot drop, with its part of what it
/// shares.
fn held(rank: &Rank) -> Option<f64> {
    // A rank that was killed has only its rows.
    let is_lone = column(rank, "Tasks", "Processes").is_some_and(|count| count.peak == Some(1.0));
    let known = bytes(rank, "HeldMemory").or(bytes(rank, "PeakProcessRSS"));
    known.or(sampled_peak(rank).filter(|_| is_lone))
}

pub fn of_node(ranks: &[&Rank]) -> Memory {
    let each = |name: &'static str| ranks.iter().map(move |rank| bytes(rank, name));
    let highest = |name| each(name).flatten().reduce(f64::max);
    let (job_held, job_peak) = (highest("JobHeldMemory"), highest("JobPeakMemory"));
    // A process's peak between two samples may be a mapped file that the job was not charged for.
    let within_job_peak = |bytes: f64| job_peak.map_or(bytes, |peak| peak.min(bytes));

    let mut memory = Memory::default();
    memory.request = ranks.iter().find_map(|rank| task_metric(rank, "MemoryRequest"));
    memory.limit = ranks.iter().find_map(|rank| task_metric(rank, "MemoryLimit"));
    (memory.is_of_job, memory.job_peak) = (job_held.is_some(), job_peak);

    let by_ranks = ranks.iter().filter_map(|rank| held(rank));
    let of_job = job_held.map(|held| held - each("CallPathMemory").flatten().sum::<f64>());
    let at_once = highest("NodeMemoryGrowth").map(|growth| growth.min(by_ranks.clone().sum()));
    memory.held = by_ranks.chain(of_job).chain(at_once).reduce(f64::max).map(within_job_peak);

    let peaks: Option<f64> = ranks.iter().map(|rank| held(rank).or(peak(rank))).sum();
    let written = highest("TmpfsWritten").unwrap_or(0.0);
    memory.suspected = peaks.map(|peaks| within_job_peak(peaks + written));

    let of_ranks = || Some(each("MemoryCeiling").sum::<Option<f64>>()? + highest("TmpfsMemory")?);
    // Files that another job had read first are charged to that one.
    let largest = ranks.iter().filter_map(|rank| peak(rank)).fold(0.0, f64::max);
    memory.ceiling = job_peak.or_else(of_ranks).map(|ceiling| ceiling.max(largest));
    memory
}
