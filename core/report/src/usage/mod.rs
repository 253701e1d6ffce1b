//! What the tasks of a pass, or of a Slurm step, used and were given. A value is here only if it
//! was measured from start to end.

mod memory;

use std::collections::BTreeMap;

use perfrig_experiment::{ColumnTotals, PassRecord, Rank};
use perfrig_machine::MIB;
use perfrig_sdk::Scope;

use self::memory::{NodeMemory, TaskMemory};
use crate::series::{IoPhases, Trace};

#[derive(Default)]
pub struct Usage {
    pub seconds: f64,
    pub nodes: Vec<Node>,
    /// The threads that each task was told to use.
    pub threads: Option<u32>,
    /// The most memory that any node can have needed.
    pub memory_ceiling: Option<f64>,
}

#[derive(Default)]
pub struct Node {
    pub name: String,
    pub tasks: Vec<Task>,
    pub allocated_cpus: Option<f64>,
    pub threads_per_core: Option<f64>,
    pub allocated_gpus: Option<f64>,
    pub memory_request: Option<f64>,
    pub memory_limit: Option<f64>,
    pub memory: NodeMemory,
    /// In CPUs.
    pub cpu_quota: Option<f64>,
    /// Of the whole node, and only if no other work ran there.
    pub watts: Option<f64>,
    pub devices: Vec<Device>,
}

pub struct Device {
    pub name: String,
    pub busy_percent: f64,
}

#[derive(Default)]
pub struct Task {
    /// As in `rank 3`.
    pub name: String,
    pub seconds: f64,
    pub cpu_seconds: Option<f64>,
    pub system_seconds: Option<f64>,
    /// The mean number of threads that ran or were ready to.
    pub runnable: Option<f64>,
    pub peak_threads: Option<f64>,
    /// The CPUs on which it was started.
    pub allowed: String,
    /// How many its threads' own affinity left them.
    pub bound: Option<f64>,
    pub kilohertz: Option<f64>,
    /// The highest that was seen, even if the task was not seen to its end.
    pub peak_memory: Option<f64>,
    pub memory: TaskMemory,
    pub io_bytes: Option<f64>,
    pub io: Option<IoPhases>,
    pub peak_gpu_memory: Option<f64>,
    pub gpu_percent: Option<f64>,
}

impl Task {
    /// The seconds for which its threads ran or were ready to.
    pub fn demand(&self) -> Option<f64> {
        Some(self.cpu_seconds?.max(self.runnable.unwrap_or(0.0) * self.seconds))
    }
}

fn column<'a>(rank: &'a Rank, table: &str, name: &str) -> Option<&'a ColumnTotals> {
    let mut tables = rank.outcomes.iter().flat_map(|outcome| &outcome.series);
    tables.find(|it| it.name == table)?.columns.iter().find(|it| it.name == name)
}

fn whole(column: Option<&ColumnTotals>) -> Option<f64> {
    column.filter(|it| it.until.is_none())?.value
}

/// `None` unless all are known.
fn highest(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    values.reduce(|a, b| Some(a?.max(b?)))?
}

/// One of the source that gives the table `Tasks`.
fn metric(rank: &Rank, name: &str) -> Option<f64> {
    let mut outcomes = rank.outcomes.iter();
    let outcome = outcomes.find(|outcome| outcome.series.iter().any(|it| it.name == "Tasks"))?;
    outcome.metrics.iter().find(|it| it.name == name).map(|it| it.value)
}

impl Task {
    fn of_rank(rank: &Rank, is_alone: bool) -> Self {
        let value = |name| whole(column(rank, "Tasks", name));
        let peak = |name| column(rank, "Tasks", name)?.peak;
        let is_doubtful = rank.outcomes.iter().any(|outcome| {
            !outcome.remarks.caveats.is_empty()
                && outcome.series.iter().any(|it| it.name == "Tasks")
        });
        Self {
            name: if is_alone { "the program".into() } else { format!("rank {}", rank.rank) },
            seconds: rank.wall_seconds,
            cpu_seconds: value("CPUTime").filter(|_| !is_doubtful),
            system_seconds: metric(rank, "SystemTime"),
            runnable: metric(rank, "RunnableThreads"),
            peak_threads: metric(rank, "PeakThreads"),
            allowed: rank.cpus_allowed.clone(),
            bound: value("CPUsAllowed").or(metric(rank, "PeakCPUsAllowed")),
            kilohertz: value("CPUFrequency"),
            peak_memory: metric(rank, "PeakRSS").or(peak("RSS")).map(|it| it * 1024.0),
            memory: TaskMemory::of_rank(rank),
            io_bytes: value("ReadMB").zip(value("WriteMB")).map(|it| (it.0 + it.1) * MIB),
            io: None,
            peak_gpu_memory: peak("GPUMemMB").map(|it| it * MIB),
            gpu_percent: value("GPUUtilization"),
        }
    }
}

impl Node {
    fn add(&mut self, rank: &Rank, task: Task) {
        for (fact, name) in [
            (&mut self.allocated_cpus, "AllocatedCPUs"),
            (&mut self.threads_per_core, "ThreadsPerCore"),
            (&mut self.allocated_gpus, "AllocatedGPUs"),
            (&mut self.memory_request, "MemoryRequest"),
            (&mut self.memory_limit, "MemoryLimit"),
            (&mut self.cpu_quota, "CPUQuota"),
        ] {
            *fact = fact.or(metric(rank, name));
        }
        self.memory.add(rank);
        let joules = whole(column(rank, "Energy", "Joules"));
        self.watts = self.watts.or(joules.map(|it| it / rank.wall_seconds));
        let tables = rank.outcomes.iter().flat_map(|outcome| &outcome.series);
        for table in tables.filter(|it| it.scope == Scope::Device && it.name.starts_with("GPU")) {
            let value = |name| whole(column(rank, &table.name, name));
            let device = |busy_percent| Device { name: table.name.clone(), busy_percent };
            self.devices.extend(value("Utilization").or(value("SMActivity")).map(device));
        }
        self.tasks.push(task);
    }

    /// `None` unless every task has it.
    pub fn sum(&self, value: impl Fn(&Task) -> Option<f64>) -> Option<f64> {
        self.tasks.iter().map(value).sum()
    }
}

impl Usage {
    pub fn of_pass(pass: &PassRecord, traces: &[Trace]) -> Self {
        let phases: BTreeMap<u32, _> =
            traces.iter().filter_map(|it| Some((it.task.parse().ok()?, it.io?))).collect();
        let mut nodes: BTreeMap<&str, Node> = BTreeMap::new();
        for rank in &pass.ranks {
            let task = Task::of_rank(rank, pass.plan.processes == 1);
            let task = Task { io: phases.get(&rank.rank).copied(), ..task };
            nodes.entry(&rank.node).or_default().add(rank, task);
        }
        for (name, rank) in crate::summary::longest_ranks(pass) {
            let Some(node) = nodes.get_mut(name) else { continue };
            let own = node.sum(|task| task.cpu_seconds).zip(rank.node_cpu_seconds);
            let others =
                own.map(|(own, all)| crate::summary::other_work(all, own, rank.wall_seconds));
            (node.name, node.watts) = (name.into(), node.watts.filter(|_| others == Some(None)));
        }
        let nodes: Vec<_> = nodes.into_values().collect();
        let memory_ceiling = highest(nodes.iter().map(Node::memory_ceiling));
        Self { seconds: pass.wall_seconds(), nodes, threads: pass.plan.threads, memory_ceiling }
    }

    /// The job's memory must also suffice for the other passes.
    pub fn within(self, passes: &[PassRecord]) -> Self {
        if passes.len() < 2 {
            return self;
        }
        let ceilings = passes.iter().map(|pass| Self::of_pass(pass, &[]).memory_ceiling);
        Self { memory_ceiling: highest(ceilings), ..self }
    }

    pub fn of_step<'a>(traces: impl Iterator<Item = &'a Trace>) -> Self {
        let (mut nodes, mut seconds) = (BTreeMap::<&str, Node>::new(), 0.0_f64);
        for trace in traces {
            let node = nodes.entry(&trace.node).or_default();
            node.name.clone_from(&trace.node);
            node.allocated_cpus = trace.cpus.map(|it| it + node.allocated_cpus.unwrap_or(0.0));
            // The file does not say, and one thread for each core of two is no fault.
            node.threads_per_core = Some(2.0);
            node.tasks.push(Task {
                name: format!("task {}", trace.task),
                seconds: trace.seconds,
                cpu_seconds: trace.cpu_seconds,
                peak_memory: trace.peak_memory,
                io: trace.io,
                peak_gpu_memory: trace.peak_gpu_memory,
                gpu_percent: trace.gpu_use.map(|(integral, seconds)| integral / seconds),
                ..Task::default()
            });
            seconds = seconds.max(trace.seconds);
        }
        Self { seconds, nodes: nodes.into_values().collect(), ..Self::default() }
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.nodes.iter().flat_map(|node| &node.tasks)
    }
}
