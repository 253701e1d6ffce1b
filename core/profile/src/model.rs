//! What a profile defines. Its values form a table of metric x call path x location.
//! Things refer to each other by their position in the lists of [`Definitions`].

use std::collections::BTreeMap;

pub type Attributes = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definitions {
    pub attributes: Attributes,
    pub metrics: Vec<Metric>,
    pub regions: Vec<Region>,
    /// In depth-first pre-order.
    pub call_paths: Vec<CallPath>,
    pub nodes: Vec<Node>,
    pub processes: Vec<Process>,
    /// In the order of the values in a row.
    pub locations: Vec<Location>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metric {
    /// The unique name, such as `time`.
    pub name: String,
    pub display_name: String,
    pub kind: MetricKind,
    pub value_type: ValueType,
    pub unit: String,
    pub description: String,
}

/// What the stored values mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MetricKind {
    /// A call path's own value.
    #[default]
    Exclusive,
    /// With all that it calls.
    Inclusive,
    /// A value that does not add up along the tree.
    Simple,
    /// A formula, with no stored values.
    Derived,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ValueType {
    #[default]
    Double,
    /// Combines by taking the least.
    MinDouble,
    /// Combines by taking the greatest.
    MaxDouble,
    /// With its width in bytes.
    Unsigned(u8),
    Signed(u8),
    /// Count, minimum, maximum, sum and sum of squares.
    TauAtomic,
    /// Amount and duration.
    Rate,
    Complex,
    /// Minimum, maximum, and that many bins.
    Histogram(usize),
    Doubles(usize),
    /// One that cannot be read, with its name.
    Other(String),
}

/// A function, or something else that can be entered and left.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    pub name: String,
    /// If it is empty, the name is written in its place.
    pub mangled_name: String,
    /// `compiler`, `mpi`, `openmp`, `pthread`, `measurement` and so on.
    pub paradigm: String,
    /// `function`, `artificial`, `point2point`, `parallel` and so on.
    pub role: String,
    pub file: String,
    pub first_line: Option<u32>,
    pub last_line: Option<u32>,
    pub description: String,
    pub attributes: Attributes,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallPath {
    pub parent: Option<usize>,
    pub region: usize,
    /// They tell apart siblings of the same region.
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Parameter {
    pub key: String,
    pub value: String,
    pub numeric: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// The host. In a profile by Score-P, `node <host>`.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    /// Score-P writes `Process` or `MPI Rank <r>`.
    pub name: String,
    pub rank: u64,
    pub node: usize,
}

/// A thread.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Location {
    /// Score-P writes `Master thread`, `OMP thread <n>` or `Pthread thread <n>`.
    pub name: String,
    /// Its number within the process.
    pub rank: u64,
    pub process: usize,
}

impl Metric {
    pub const VISITS: &str = "visits";
    pub const TIME: &str = "time";
    pub(crate) const WAIT_TIME: &str = perfrig_sdk::profile::Metric::WAIT_TIME;
    /// Scalasca's `square` adds this to `time`, in each path where a thread was not at all.
    pub(crate) const IDLE_THREADS: &str = "omp_idle_threads";

    /// Score-P's `visits`: `u64`, for each call path alone.
    pub fn visits() -> Self {
        Self {
            name: Self::VISITS.into(),
            display_name: "Visits".into(),
            kind: MetricKind::Exclusive,
            value_type: ValueType::Unsigned(8),
            unit: "occ".into(),
            description: "Number of visits".into(),
        }
    }

    /// Score-P's `time`: `f64` seconds, with the callees' time.
    pub fn time() -> Self {
        Self {
            name: Self::TIME.into(),
            display_name: "Time".into(),
            kind: MetricKind::Inclusive,
            value_type: ValueType::Double,
            unit: "sec".into(),
            description: "Wall-clock time".into(),
        }
    }
}
