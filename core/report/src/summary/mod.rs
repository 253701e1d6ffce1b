//! What the summary says. It knows Slurm's tables by name, whichever plugin gave them.

mod breakdowns;
pub mod call_paths;
pub mod costs;
mod counters;
mod devices;
mod figures;
mod files;
mod gpu_work;
mod heap;
mod heap_tables;
mod loops;
mod memory;
mod parallel;
mod text;
mod time_spent;

use std::collections::BTreeSet;
use std::path::Path;

use perfrig_experiment::{CallPaths, Experiment, OTF2_FILE, PassRecord, Status, TRACE_FILE};
use perfrig_machine::cpus;
use perfrig_sdk::account::{Files, GpuWork, Heap};
use perfrig_sdk::parallel::{Mpi, OpenMp};
use perfrig_sdk::{Exit, OsText};
use serde::Serialize;

use self::breakdowns::Itemised;
pub use self::counters::{Counters, Named};
pub use self::figures::Picker;
use self::figures::{Extra, SUM, longest_ranks};
pub use self::files::FileTables;
pub use self::loops::Loops;
use self::memory::MemoryBounds;
pub use self::text::{ending, scoped};
use self::time_spent::TimeSpent;
use crate::caveat::Caveat;
use crate::figure::Figure;

/// The CPU time has the program's start, which comes a millisecond or so before the wall time's.
pub const SHORTEST_FOR_RATES: f64 = 0.05;

/// An experiment's main pass, in short. A figure that was not measured is `None`.
#[derive(Debug, Serialize)]
pub struct Summary {
    pub directory: OsText,
    pub status: Status,
    pub command: Vec<OsText>,
    pub strategy: String,
    pub nodes: Vec<String>,
    pub processes: u32,
    pub recorded_processes: usize,
    pub exit: Option<Exit>,
    #[serde(flatten)]
    pub time_spent: Option<TimeSpent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mpi: Option<Mpi>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub openmp: Option<OpenMp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuWork>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Files>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hot_code: Option<Loops>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub heaps: Vec<Heap>,
    /// The timelines in the directory.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traces: Vec<&'static str>,
    /// Set if only a part of the run was measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<perfrig_experiment::Window>,
    pub program: Program,
    pub call_paths: Option<CallPaths>,
    pub whole_node: WholeNode,
    pub other: Vec<Extra>,
    pub breakdowns: Vec<Itemised>,
    pub counters: Vec<Counters>,
    pub main_pass: usize,
    pub passes: Vec<PassLine>,
}

#[derive(Debug, Serialize)]
pub struct Program {
    pub wall_time: Option<Figure>,
    pub cpu_time: Option<Figure>,
    pub user_time: Option<Figure>,
    pub system_time: Option<Figure>,
    pub cores_used: Option<Figure>,
    pub cpus_allowed: Option<Figure>,
    /// Those of `cpus_allowed` that the threads' own affinity left them.
    pub cpus_bound: Option<Figure>,
    /// The threads that ran or were ready to, on average.
    pub runnable_threads: Option<Figure>,
    /// The CPUs' worth of time that a node's control group allows.
    pub cpu_quota: Option<Figure>,
    pub cpus_allocated: Option<Figure>,
    pub gpus_allocated: Option<Figure>,
    pub threads_per_core: Option<Figure>,
    /// These two are for one node.
    pub memory_request: Option<Figure>,
    pub memory_limit: Option<Figure>,
    pub cpu_frequency: Option<Figure>,
    pub peak_memory: Option<Figure>,
    pub peak_process_memory: Option<Figure>,
    #[serde(flatten)]
    pub memory: MemoryBounds,
    pub peak_threads: Option<Figure>,
    pub peak_processes: Option<Figure>,
    pub voluntary_switches: Option<Figure>,
    pub involuntary_switches: Option<Figure>,
    pub major_faults: Option<Figure>,
    pub read: Option<Figure>,
    pub written: Option<Figure>,
    pub peak_gpu_memory: Option<Figure>,
    /// Added up over the ranks.
    pub gpu_utilization: Option<Figure>,
}

#[derive(Debug, Serialize)]
pub struct WholeNode {
    pub energy: Option<Figure>,
    pub mean_power: Option<Figure>,
    pub energy_covers: Option<String>,
    pub network_in: Option<Figure>,
    pub network_out: Option<Figure>,
    pub network_covers: Option<String>,
    pub filesystem_read: Option<Figure>,
    pub filesystem_written: Option<Figure>,
    pub filesystem_covers: Option<String>,
    /// Whether other work ran on the nodes. `None` if that is not known.
    pub shared: Option<bool>,
    /// If so, how many cores it kept busy.
    pub other_cores: Option<Figure>,
}

#[derive(Debug, Serialize)]
pub struct PassLine {
    pub number: usize,
    pub label: String,
    pub processes: u32,
    pub threads: Option<u32>,
    pub wall_seconds: f64,
    /// Of the whole nodes.
    pub energy: Option<Figure>,
    pub exit: Option<Exit>,
}

impl Summary {
    /// Sums up the experiment that lies in `directory`.
    pub fn new(experiment: &Experiment, directory: &Path) -> Self {
        let no_pass = PassRecord::default();
        let pass = experiment.main().unwrap_or(&no_pass);
        let picker = Picker::new(pass);
        let program = Program::new(pass, &picker);
        let line = |pass: &PassRecord| PassLine {
            number: pass.number,
            label: pass.plan.label.clone(),
            processes: pass.plan.processes,
            threads: pass.plan.threads,
            wall_seconds: pass.wall_seconds(),
            energy: Picker::new(pass).amount("Energy", "Joules"),
            exit: pass.exit(),
        };
        Self {
            directory: directory.into(),
            status: experiment.status,
            command: experiment.command.clone(),
            strategy: experiment.strategy.clone(),
            nodes: experiment.nodes.iter().map(|node| node.name.clone()).collect(),
            processes: pass.plan.processes,
            recorded_processes: pass.ranks.len(),
            exit: pass.exit(),
            time_spent: pass.account.as_ref().map(TimeSpent::new),
            mpi: pass.mpi.clone(),
            openmp: pass.openmp.clone(),
            gpu: pass.account.as_ref().and_then(|account| account.gpu.clone()),
            files: pass.account.as_ref().and_then(|account| account.files.clone()),
            hot_code: pass.account.as_ref().and_then(Loops::of_account),
            heaps: pass.account.iter().flat_map(|account| account.heaps.clone()).collect(),
            traces: [TRACE_FILE, OTF2_FILE]
                .into_iter()
                .filter(|it| directory.join(it).exists())
                .collect(),
            window: pass.window(),
            call_paths: pass.call_paths.clone(),
            whole_node: WholeNode::new(pass, &picker, program.cpu_time.as_ref()),
            program,
            other: picker.rest(),
            breakdowns: Itemised::all(experiment),
            counters: Counters::all(experiment),
            main_pass: experiment.main_pass,
            passes: experiment.passes.iter().map(line).collect(),
        }
    }
}

pub fn notes(experiment: &Experiment, pass: &PassRecord) -> Vec<String> {
    let notes: BTreeSet<_> =
        pass.outcomes().flat_map(|outcome| outcome.remarks.notes.clone()).collect();
    let sysroot = experiment.settings.sysroot.as_path();
    let elsewhere = (sysroot != Path::new("/"))
        .then(|| format!("The node's /sys and /proc were read under {}.", sysroot.display()));
    experiment.notes.iter().cloned().chain(notes).chain(elsewhere).collect()
}

impl Program {
    fn new(pass: &PassRecord, picker: &Picker) -> Self {
        let wall = pass.wall_seconds();
        let unfinished =
            pass.ranks.iter().any(|rank| !rank.is_finished()).then_some(Caveat::Unfinished);
        let suspended = pass.ranks.iter().map(|rank| rank.suspended_seconds).fold(0.0, f64::max);
        let suspended = (suspended > 0.0).then_some(Caveat::Suspended(suspended));
        let cpu_time = picker.amount("Tasks", "CPUTime");
        let peak = |metric, column| {
            picker.metric("Tasks", metric, f64::max).or_else(|| picker.peak("Tasks", column))
        };
        let allowed = pass.ranks.iter().flat_map(|rank| {
            cpus::parse(&rank.cpus_allowed).into_iter().flatten().map(|cpu| (&rank.node, cpu))
        });
        let allowed = allowed.collect::<BTreeSet<_>>().len();
        let sampled = |figure: Figure| figure.with([Caveat::Sampled]);
        let one_rank = pass.ranks.len() == 1;
        Self {
            wall_time: (wall > 0.0)
                .then(|| Figure::new(wall, "s").with(&unfinished).with(&suspended)),
            user_time: picker.metric("Tasks", "UserTime", SUM),
            system_time: picker.metric("Tasks", "SystemTime", SUM),
            cores_used: cpu_time
                .as_ref()
                .filter(|_| wall >= SHORTEST_FOR_RATES)
                .and_then(|time| Some(time.per_second(wall, "")?.with(&suspended))),
            cpu_time,
            cpus_allowed: (allowed > 0).then(|| Figure::new(allowed as f64, "")),
            cpus_bound: peak("PeakCPUsAllowed", "CPUsAllowed").filter(|_| one_rank).map(sampled),
            runnable_threads: picker.metric("Tasks", "RunnableThreads", SUM).map(sampled),
            cpu_quota: picker.metric("Tasks", "CPUQuota", f64::min),
            cpus_allocated: picker.metric("Tasks", "AllocatedCPUs", SUM),
            gpus_allocated: picker.metric("Tasks", "AllocatedGPUs", SUM),
            threads_per_core: picker.metric("Tasks", "ThreadsPerCore", f64::max),
            memory_request: picker.metric("Tasks", "MemoryRequest", f64::min),
            memory_limit: picker.metric("Tasks", "MemoryLimit", f64::min),
            cpu_frequency: picker.amount("Tasks", "CPUFrequency").filter(|_| one_rank).map(sampled),
            peak_memory: picker
                .metric("Tasks", "PeakRSS", f64::max)
                .or_else(|| picker.peak("Tasks", "RSS").map(sampled)),
            memory: MemoryBounds::new(picker),
            peak_process_memory: picker.metric("Tasks", "PeakProcessRSS", f64::max),
            peak_threads: peak("PeakThreads", "Threads").map(sampled),
            peak_processes: peak("PeakProcesses", "Processes").map(sampled),
            voluntary_switches: picker.metric("Tasks", "VoluntarySwitches", SUM),
            involuntary_switches: picker.metric("Tasks", "InvoluntarySwitches", SUM),
            major_faults: picker.amount("Tasks", "Pages"),
            read: picker.amount("Tasks", "ReadMB"),
            written: picker.amount("Tasks", "WriteMB"),
            peak_gpu_memory: picker.peak("Tasks", "GPUMemMB").map(sampled),
            gpu_utilization: (picker.amount("Tasks", "GPUUtilization").map(sampled))
                .map(|figure| figure.with((!one_rank).then_some(Caveat::SumOfRanks))),
        }
    }
}

impl WholeNode {
    fn new(pass: &PassRecord, picker: &Picker, cpu_time: Option<&Figure>) -> Self {
        let wall = pass.wall_seconds();
        let energy = picker.amount("Energy", "Joules");
        let other_work = (cpu_time.filter(|time| time.caveats.is_empty()))
            .and_then(|own| Some(other_work(node_cpu_seconds(pass)?, own.value, wall)));
        Self {
            mean_power: energy.as_ref().and_then(|energy| energy.per_second(wall, "W")),
            energy,
            energy_covers: picker.covers("Energy"),
            network_in: picker.amount("Network", "InMB"),
            network_out: picker.amount("Network", "OutMB"),
            network_covers: picker.covers("Network"),
            filesystem_read: picker.amount("Filesystem", "ReadMB"),
            filesystem_written: picker.amount("Filesystem", "WriteMB"),
            filesystem_covers: picker.covers("Filesystem"),
            shared: other_work.map(|seconds| seconds.is_some()),
            other_cores: other_work
                .flatten()
                .and_then(|seconds| Figure::new(seconds, "").per_second(wall, "")),
        }
    }
}

/// Added up over the nodes, from the rank on each that ran longest.
fn node_cpu_seconds(pass: &PassRecord) -> Option<f64> {
    longest_ranks(pass).values().map(|rank| rank.node_cpu_seconds).sum()
}

/// The CPU time that others used, if it is enough to tell.
pub fn other_work(all_seconds: f64, own_seconds: f64, wall_seconds: f64) -> Option<f64> {
    // The kernel samples the node's CPU time, and its own threads work for the program.
    Some(all_seconds - own_seconds)
        .filter(|seconds| *seconds > 0.05 + 0.1 * wall_seconds + 0.02 * own_seconds)
}
