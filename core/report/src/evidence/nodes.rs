//! What the tasks of a pass, or of a Slurm step, used and were given.

use std::collections::BTreeMap;

use perfrig_experiment::{PassRecord, Rank};
use perfrig_machine::MIB;
use perfrig_sdk::Scope;
use perfrig_sdk::check::{Gpu, Node, Task};

use super::recorded::{column, task_metric, task_outcome, whole};
use super::{cpus, memory};
use crate::series::Trace;
use crate::summary::other_work;

fn task(rank: &Rank, is_alone: bool) -> Task {
    let value = |name| whole(rank, "Tasks", name);
    let is_sure = task_outcome(rank).is_some_and(|outcome| outcome.remarks.caveats.is_empty());
    let mut task = Task::default();
    task.name = if is_alone { "the program".into() } else { format!("rank {}", rank.rank) };
    (task.rank, task.wall_seconds) = (rank.rank, rank.wall_seconds);
    task.cpu_seconds = value("CPUTime").filter(|_| is_sure);
    task.system_seconds = task_metric(rank, "SystemTime");
    task.runnable_threads = task_metric(rank, "RunnableThreads");
    task.peak_threads = task_metric(rank, "PeakThreads");
    task.allowed_cpus = rank.cpus_allowed.clone();
    task.bound_cpus = value("CPUsAllowed").or(task_metric(rank, "PeakCPUsAllowed"));
    task.kilohertz = value("CPUFrequency");
    task.peak_memory = memory::peak(rank);
    task.io_bytes =
        value("ReadMB").zip(value("WriteMB")).map(|(read, written)| (read + written) * MIB);
    task.peak_gpu_memory =
        column(rank, "Tasks", "GPUMemMB").and_then(|held| Some(held.peak? * MIB));
    task.gpu_percent = value("GPUUtilization");
    task
}

fn gpus(rank: &Rank) -> impl Iterator<Item = Gpu> {
    let tables = rank.outcomes.iter().flat_map(|outcome| &outcome.series);
    let tables =
        tables.filter(|table| table.scope == Scope::Device && table.name.starts_with("GPU"));
    tables.filter_map(|table| {
        let (value, mut gpu) = (|name| whole(rank, &table.name, name), Gpu::default());
        gpu.busy_percent = value("Utilization").or(value("SMActivity"))?;
        gpu.name = table.name.clone();
        Some(gpu)
    })
}

fn is_shared(node: &Node, ranks: &[&Rank]) -> Option<bool> {
    let longest = ranks.iter().max_by(|a, b| a.wall_seconds.total_cmp(&b.wall_seconds))?;
    let (all, own) = (longest.node_cpu_seconds?, node.sum(|task| task.cpu_seconds)?);
    Some(other_work(all, own, longest.wall_seconds).is_some())
}

/// Of the whole run. The rank that records a node may end long before the others.
fn traffic(ranks: &[&Rank], table: &str, [a, b]: [&str; 2]) -> Option<f64> {
    let longest = ranks.iter().map(|rank| rank.wall_seconds).fold(0.0, f64::max);
    let mut lasting = ranks.iter().filter(|rank| rank.wall_seconds >= 0.9 * longest);
    lasting.find_map(|rank| Some((whole(rank, table, a)? + whole(rank, table, b)?) * MIB))
}

pub fn of_pass(pass: &PassRecord, traces: &[Trace]) -> Vec<Node> {
    let phases: BTreeMap<u32, _> =
        traces.iter().filter_map(|trace| Some((trace.task.parse().ok()?, trace.io?))).collect();
    let mut by_node: BTreeMap<&str, Vec<&Rank>> = BTreeMap::new();
    pass.ranks.iter().for_each(|rank| by_node.entry(&rank.node).or_default().push(rank));
    let nodes = by_node.into_iter().map(|(name, ranks)| {
        let fact = |name| ranks.iter().find_map(|rank| task_metric(rank, name));
        let mut node = Node::default();
        node.name = name.into();
        node.tasks = ranks.iter().map(|rank| task(rank, pass.plan.processes == 1)).collect();
        node.tasks.iter_mut().for_each(|task| task.io = phases.get(&task.rank).copied());
        node.allowed_cpus = Some(cpus::allowed(&node.tasks)).filter(|count| *count > 0.0);
        (node.allocated_cpus, node.cpu_quota) = (fact("AllocatedCPUs"), fact("CPUQuota"));
        node.threads_per_core = fact("ThreadsPerCore");
        node.allocated_gpus = fact("AllocatedGPUs");
        node.gpus = ranks.iter().flat_map(|rank| gpus(rank)).collect();
        node.memory = memory::of_node(&ranks);
        node.is_shared = is_shared(&node, &ranks);
        let watts = |rank: &&Rank| Some(whole(rank, "Energy", "Joules")? / rank.wall_seconds);
        node.watts = ranks.iter().find_map(watts).filter(|_| node.is_shared == Some(false));
        node.network_bytes = traffic(&ranks, "Network", ["InMB", "OutMB"]);
        node.filesystem_bytes = traffic(&ranks, "Filesystem", ["ReadMB", "WriteMB"]);
        node
    });
    nodes.collect()
}

pub fn of_step<'a>(traces: impl Iterator<Item = &'a Trace>) -> Vec<Node> {
    let mut nodes = BTreeMap::<&str, Node>::new();
    for trace in traces {
        let node = nodes.entry(&trace.node).or_default();
        node.name.clone_from(&trace.node);
        node.allocated_cpus = trace.cpus.map(|cpus| cpus + node.allocated_cpus.unwrap_or(0.0));
        // The file does not say, and one thread for each core of two is no fault.
        node.threads_per_core = Some(2.0);
        let mut task = Task::default();
        (task.name, task.rank) = (format!("task {}", trace.task), trace.task.parse().unwrap_or(0));
        (task.wall_seconds, task.cpu_seconds) = (trace.seconds, trace.cpu_seconds);
        (task.peak_memory, task.peak_gpu_memory) = (trace.peak_memory, trace.peak_gpu_memory);
        task.io = trace.io;
        task.gpu_percent = trace.gpu_use.map(|(integral, seconds)| integral / seconds);
        node.tasks.push(task);
    }
    nodes.into_values().collect()
}
