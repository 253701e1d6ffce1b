//! What the summary says. It knows Slurm's tables by name, whichever plugin gave them.

use std::collections::BTreeSet;
use std::path::Path;

use perfrig_experiment::{CallPaths, Experiment, PassRecord, Status};
use perfrig_machine::cpus;
use perfrig_sdk::{Exit, OsText, Unavailable};
use serde::Serialize;

use crate::counters::Counters;
use crate::figures::{Extra, Figure, Picker, SUM, longest_ranks};

/// An experiment's main pass, in short. A figure that was not measured is `None`.
#[derive(Debug, Serialize)]
pub struct Summary {
    format: u32,
    pub(crate) directory: OsText,
    pub(crate) status: Status,
    pub(crate) command: Vec<OsText>,
    pub(crate) strategy: String,
    pub(crate) nodes: Vec<String>,
    pub(crate) processes: u32,
    pub(crate) exit: Option<Exit>,
    pub(crate) program: Program,
    pub(crate) call_paths: Option<CallPaths>,
    pub(crate) whole_node: WholeNode,
    pub(crate) other: Vec<Extra>,
    pub(crate) counters: Vec<Counters>,
    pub(crate) main_pass: usize,
    pub(crate) passes: Vec<PassLine>,
    pub(crate) unavailable: Vec<Unavailable>,
    pub(crate) notes: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Program {
    pub wall_time: Option<Figure>,
    pub cpu_time: Option<Figure>,
    pub user_time: Option<Figure>,
    pub system_time: Option<Figure>,
    pub cores_used: Option<Figure>,
    pub cpus_allowed: Option<Figure>,
    /// Those of `cpus_allowed` that the threads' own affinity left them.
    pub cpus_bound: Option<Figure>,
    pub cpu_frequency: Option<Figure>,
    pub peak_memory: Option<Figure>,
    pub peak_process_memory: Option<Figure>,
    pub peak_threads: Option<Figure>,
    pub peak_processes: Option<Figure>,
    pub voluntary_switches: Option<Figure>,
    pub involuntary_switches: Option<Figure>,
    pub major_faults: Option<Figure>,
    pub read: Option<Figure>,
    pub written: Option<Figure>,
}

#[derive(Debug, Serialize)]
pub(crate) struct WholeNode {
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
pub(crate) struct PassLine {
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
            format: perfrig_experiment::FORMAT,
            directory: directory.into(),
            status: experiment.status,
            command: experiment.command.clone(),
            strategy: experiment.strategy.clone(),
            nodes: experiment.nodes.iter().map(|node| node.name.clone()).collect(),
            processes: pass.plan.processes,
            exit: pass.exit(),
            call_paths: pass.call_paths.clone(),
            whole_node: WholeNode::new(pass, &picker, program.cpu_time.as_ref()),
            program,
            other: picker.rest(),
            counters: Counters::all(experiment),
            main_pass: experiment.main_pass,
            passes: experiment.passes.iter().map(line).collect(),
            unavailable: experiment.unavailable.clone(),
            notes: notes(experiment, pass),
            warnings: experiment.all_warnings(),
        }
    }
}

fn notes(experiment: &Experiment, pass: &PassRecord) -> Vec<String> {
    let notes: BTreeSet<_> = pass.outcomes().flat_map(|it| it.remarks.notes.clone()).collect();
    let sysroot = experiment.settings.sysroot.as_path();
    let elsewhere = (sysroot != Path::new("/"))
        .then(|| format!("The node's /sys and /proc were read under {}.", sysroot.display()));
    notes.into_iter().chain(elsewhere).collect()
}

impl Program {
    fn new(pass: &PassRecord, picker: &Picker) -> Self {
        let wall = pass.wall_seconds();
        let unfinished =
            pass.ranks.iter().any(|it| it.exit.is_none()).then(|| "at least".to_owned());
        let suspended = pass.ranks.iter().map(|rank| rank.suspended_seconds).fold(0.0, f64::max);
        let suspended = (suspended > 0.0).then(|| {
            format!("perfrig was suspended for {suspended:.0} s or more of the wall time")
        });
        let cpu_time = picker.amount("Tasks", "CPUTime");
        let peak = |metric, column| {
            picker.metric("Tasks", metric, f64::max).or_else(|| picker.peak("Tasks", column))
        };
        let allowed = pass.ranks.iter().flat_map(|rank| {
            cpus::parse(&rank.cpus_allowed).into_iter().flatten().map(|cpu| (&rank.node, cpu))
        });
        let allowed = allowed.collect::<BTreeSet<_>>().len();
        let sampled = |figure: Figure| figure.with(&["sampled".to_owned()]);
        let one_rank = pass.ranks.len() == 1;
        Self {
            wall_time: (wall > 0.0)
                .then(|| Figure::new(wall, "s").with(&unfinished).with(&suspended)),
            user_time: picker.metric("Tasks", "UserTime", SUM),
            system_time: picker.metric("Tasks", "SystemTime", SUM),
            cores_used: cpu_time
                .as_ref()
                .and_then(|time| Some(time.per_second(wall, "")?.with(&suspended))),
            cpu_time,
            cpus_allowed: (allowed > 0).then(|| Figure::new(allowed as f64, "")),
            cpus_bound: peak("PeakCPUsAllowed", "CPUsAllowed").filter(|_| one_rank).map(sampled),
            cpu_frequency: picker.amount("Tasks", "CPUFrequency").filter(|_| one_rank).map(sampled),
            peak_memory: picker
                .metric("Tasks", "PeakRSS", f64::max)
                .or_else(|| picker.peak("Tasks", "RSS").map(sampled)),
            peak_process_memory: picker.metric("Tasks", "PeakProcessRSS", f64::max),
            peak_threads: peak("PeakThreads", "Threads").map(sampled),
            peak_processes: peak("PeakProcesses", "Processes").map(sampled),
            voluntary_switches: picker.metric("Tasks", "VoluntarySwitches", SUM),
            involuntary_switches: picker.metric("Tasks", "InvoluntarySwitches", SUM),
            major_faults: picker.amount("Tasks", "Pages"),
            read: picker.amount("Tasks", "ReadMB"),
            written: picker.amount("Tasks", "WriteMB"),
        }
    }
}

impl WholeNode {
    fn new(pass: &PassRecord, picker: &Picker, cpu_time: Option<&Figure>) -> Self {
        let wall = pass.wall_seconds();
        let energy = picker.amount("Energy", "Joules");
        let other_work = cpu_time.filter(|it| it.caveats.is_empty()).and_then(|own| {
            let others = node_cpu_seconds(pass)? - own.value;
            // The kernel samples the node's CPU time, and its own threads work for the program.
            Some((others > 0.05 + 0.1 * wall + 0.02 * own.value).then_some(others))
        });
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
                .and_then(|it| Figure::new(it, "").per_second(wall, "")),
        }
    }
}

/// Added up over the nodes, from the rank on each that ran longest.
fn node_cpu_seconds(pass: &PassRecord) -> Option<f64> {
    longest_ranks(pass).values().map(|rank| rank.node_cpu_seconds).sum()
}
