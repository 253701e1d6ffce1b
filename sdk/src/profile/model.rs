use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::numbered::Numbered;
use crate::account::Account;

/// Costs by call path and thread. Its parts refer to each other by their numbers.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// What the costs measure.
    pub metrics: Numbered<Metric>,
    /// The functions.
    pub frames: Numbered<Frame>,
    /// The files, peers, locks and the like that costs name.
    pub resources: Numbered<Resource>,
    /// The call tree. A caller comes before its callees.
    pub paths: Numbered<CallPath>,
    /// Who had the costs. A process's threads follow each other.
    pub threads: Vec<Thread>,
    /// How it was measured, and what it lacks.
    pub details: Details,
}

impl Profile {
    /// The path of `frame` at `line`, called by the path `caller`.
    pub fn enter(&mut self, caller: Option<u32>, frame: &Frame, line: Option<u32>) -> u32 {
        let frame = self.frames.number(frame);
        self.paths.number(&CallPath { caller, frame, line, resource: None })
    }

    /// The same place as `path`, for costs that concern `resource`.
    pub fn with_resource(&mut self, path: u32, resource: &Resource) -> u32 {
        let resource = Some(self.resources.number(resource));
        self.paths.number(&CallPath { resource, ..self.paths[path] })
    }

    /// The thread with these ids of the kernel's. It is added if it is new.
    pub fn thread(&mut self, pid: u32, tid: u32) -> &mut Thread {
        let known = self.threads.iter().position(|thread| (thread.pid, thread.tid) == (pid, tid));
        let position = known.unwrap_or(self.threads.len());
        self.threads.extend(known.is_none().then(|| Thread { pid, tid, ..Thread::default() }));
        &mut self.threads[position]
    }

    /// The number of the metric with this name.
    pub fn metric_named(&self, name: &str) -> Option<u32> {
        self.metrics.iter().find(|(_, metric)| metric.name == name).map(|(number, _)| number)
    }

    /// The innermost frame of a path.
    pub fn frame_of(&self, path: u32) -> &Frame {
        &self.frames[self.paths[path].frame]
    }

    /// The path and its callers, innermost first.
    pub fn stack(&self, path: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(path), |inner| self.paths[*inner].caller)
    }

    /// The costs of one metric, in all threads.
    pub fn costs(&self, metric: u32) -> impl Iterator<Item = &Cost> {
        let costs = self.threads.iter().flat_map(|thread| &thread.costs);
        costs.filter(move |cost| cost.metric == metric)
    }
}

/// Something that places in a program cost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Metric {
    /// What `--metric` takes. If an earlier profiler has this name, the plugin's is added to it.
    pub name: String,
    /// Its heading in reports.
    pub title: String,
    /// Such as `sec`, `bytes`, or `occ` for a number of times.
    pub unit: String,
    /// Whether its values are whole numbers from 0.
    pub integer: bool,
    /// How two values become one.
    pub combine: Combine,
}

impl Metric {
    /// The name of the metric by which reports rank functions.
    pub const TIME: &str = "time";
    /// The name of the metric for the seconds that threads were blocked. Its resources say on what.
    pub const WAIT_TIME: &str = "wait_time";
    /// The name of the metric that counts calls.
    pub const VISITS: &str = "visits";
    /// The name of the metric that counts the launches and copies that a GPU was given.
    pub const GPU_CALLS: &str = "gpu_calls";
    /// The name of the metric for the bytes that those have copied or filled.
    pub const GPU_BYTES: &str = "gpu_bytes";
    /// The name of the metric for the seconds that they took on the GPU.
    pub const GPU_TIME: &str = "gpu_time";

    /// One whose values are real numbers that add up.
    pub fn amount(name: &str, title: &str, unit: &str) -> Self {
        Self { name: name.into(), title: title.into(), unit: unit.into(), ..Self::default() }
    }

    /// One whose values are whole numbers that add up.
    pub fn count(name: &str, title: &str, unit: &str) -> Self {
        Self { integer: true, ..Self::amount(name, title, unit) }
    }

    /// Has its values combined in another way.
    pub fn combined_by(self, combine: Combine) -> Self {
        Self { combine, ..self }
    }

    /// Seconds in a function.
    pub fn time() -> Self {
        Self::amount(Self::TIME, "Time", "sec")
    }
}

/// How two values of a metric become one. 0 stands for no value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Combine {
    /// They add up.
    #[default]
    Sum,
    /// The least stays.
    Min,
    /// The greatest stays.
    Max,
}

impl Combine {
    /// The value that stands for both.
    pub fn apply(self, first: f64, second: f64) -> f64 {
        match self {
            Self::Min if first != 0.0 && second != 0.0 => first.min(second),
            Self::Max if first != 0.0 && second != 0.0 => first.max(second),
            _ => first + second,
        }
    }
}

/// How a function came to be on the stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FrameKind {
    /// The compiler has put its code into its caller. In `profile.cubex` it counts as that.
    Inlined,
    /// An interpreter runs it.
    Interpreted,
    /// It is the program itself. A stack that does not begin with one is put under its thread's.
    Program,
    /// It stands for callers that could not be found.
    UnknownCallers,
    /// It is compiled code.
    #[default]
    #[serde(other)]
    Native,
}

/// A function, or something else that a thread can be in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Frame {
    /// As people write it.
    pub name: String,
    /// As the linker knows it.
    pub mangled_name: String,
    /// How it came to be on the stack.
    pub kind: FrameKind,
    /// The path of the program or library that holds it. Empty if that is not known.
    pub module: String,
    /// Its address there, if it has no symbol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
    /// Its source file. Empty if that is not known.
    pub file: String,
    /// The line at which it is defined.
    pub line: Option<u32>,
    /// For an OpenMP construct: the function in whose source it stands. Empty if that is not known.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub holder: String,
    /// Score-P's word for whose it is: `compiler`, `mpi`, `openmp`, `cuda`, `pthread` or `measurement`.
    pub paradigm: String,
    /// Score-P's word for what it does: `function`, `barrier`, `point2point` and so on.
    pub role: String,
}

impl Frame {
    /// One with a paradigm and a role of its own.
    pub fn named(name: &str, paradigm: &str, role: &str) -> Self {
        let (paradigm, role) = (paradigm.into(), role.into());
        Self { name: name.into(), mangled_name: name.into(), paradigm, role, ..Self::default() }
    }

    /// A compiled function.
    pub fn native(name: &str) -> Self {
        Self::named(name, "compiler", "function")
    }

    /// A function of a script.
    pub fn interpreted(name: &str, file: &str) -> Self {
        Self { kind: FrameKind::Interpreted, file: file.into(), ..Self::native(name) }
    }

    /// One that is no code, such as `THREADS`.
    pub fn artificial(name: &str) -> Self {
        Self::named(name, "measurement", "artificial")
    }

    /// The root of a program's call paths. `name` is that of its file.
    pub fn program(name: &str) -> Self {
        Self { kind: FrameKind::Program, ..Self::artificial(name) }
    }
}

/// What a cost concerns, beside its place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Resource {
    /// Such as `file`, `peer` or `lock`.
    pub kind: String,
    /// Such as a path, a rank or a variable.
    pub name: String,
}

impl Resource {
    /// Names a resource.
    pub fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.into(), name: name.into() }
    }
}

/// A place in the call tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CallPath {
    /// The path that has called it.
    pub caller: Option<u32>,
    /// Its innermost frame.
    pub frame: u32,
    /// The line of that frame's file at which the thread was.
    pub line: Option<u32>,
    /// What its costs concern.
    pub resource: Option<u32>,
}

impl CallPath {
    /// One with no line and no resource.
    pub fn new(caller: Option<u32>, frame: u32) -> Self {
        Self { caller, frame, ..Self::default() }
    }
}

/// What a call path cost by itself, without its callees. There may be several for one path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    /// The path.
    pub path: u32,
    /// The metric.
    pub metric: u32,
    /// In the metric's unit. It must be finite.
    pub value: f64,
}

/// One call, for the timeline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Visit {
    /// What was called.
    pub frame: u32,
    /// In nanoseconds of Unix time.
    pub start: u64,
    /// The same.
    pub end: u64,
}

/// A thread, and its costs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Thread {
    /// Its process's id. 0 if it stands for several processes.
    pub pid: u32,
    /// Its own id. By the two, the profilers' threads are matched.
    pub tid: u32,
    /// Such as `OMP thread 1`. If the first thread has none, perfrig names and orders them all.
    pub name: String,
    /// Numbers the rank's processes.
    pub process: u32,
    /// Without one, the process is the rank itself.
    pub process_name: Option<String>,
    /// The process's rank and size in `MPI_COMM_WORLD`.
    pub mpi: Option<(u32, u32)>,
    /// For sampled times: the seconds that it waited for a CPU, for each second on one.
    pub waiting_for_cpu: f64,
    /// Whether its calls were counted.
    pub is_exact: bool,
    /// For counted calls: the path that was open when the process was last seen, if it did not exit.
    pub open_path: Option<u32>,
    /// In any order.
    #[serde(skip)]
    pub costs: Vec<Cost>,
    /// For a pass with a timeline. A caller comes before its callees.
    #[serde(skip)]
    pub visits: Vec<Visit>,
}

impl Thread {
    /// Adds a cost, unless it is 0 or not finite.
    pub fn add(&mut self, path: u32, metric: u32, value: f64) {
        let is_value = value != 0.0 && value.is_finite();
        self.costs.extend(is_value.then_some(Cost { path, metric, value }));
    }
}

/// How a profile was measured. Its sentences are shown wherever its numbers are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Details {
    /// Set if calls were counted, and timed by the wall clock.
    pub exact: Option<Exact>,
    /// Set if CPU time was estimated from stack samples.
    pub samples: Option<Samples>,
    /// Where the rank's wall time went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<Account>,
    /// Paths that a profiler's own files refer to, by their positions here.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub anchors: Vec<u32>,
    /// Whether some of the threads' `visits` found no room.
    pub trace_is_cut: bool,
    /// What is missing, and why.
    pub incomplete: BTreeSet<String>,
    /// Which call paths were put together under `COLLAPSE`.
    pub collapsed: BTreeSet<String>,
    /// Other limits of its numbers.
    pub caveats: BTreeSet<String>,
}

/// About calls that were counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Exact {
    /// What measuring one visit cost.
    pub seconds_per_visit: f64,
    /// The frames whose counting was ended early. Their time is their callers', or from samples.
    pub throttled: BTreeSet<u32>,
    /// The frames from this number on were seen only in samples. perfrig sets it.
    pub first_sampled: Option<u32>,
    /// Whether a function that was called was filtered.
    pub filtered: Option<bool>,
    /// How many arguments the program had.
    pub arguments: usize,
    /// The ids of the processes whose time is in the profile.
    pub pids: BTreeSet<u32>,
    /// The CPU time that the rank has used beyond all time in the profile.
    pub uncovered_seconds: f64,
    /// The names of the metrics that are counters.
    pub counters: Vec<String>,
    /// Why those have no values.
    pub uncounted: Option<String>,
}

/// About stack samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Samples {
    /// How many there are.
    pub count: u64,
    /// The CPU time that they stand for.
    pub seconds: f64,
    /// The rest of the rank's CPU time.
    pub missed_seconds: f64,
    /// What has no samples, if that rest is notable.
    pub unsampled: BTreeSet<String>,
}

impl Samples {
    /// Fewer say nothing about where the time went.
    pub const FEWEST: u64 = 20;

    /// The share of the CPU time for which there are no samples.
    pub fn missed_share(&self) -> f64 {
        self.missed_seconds / (self.seconds + self.missed_seconds)
    }
}
