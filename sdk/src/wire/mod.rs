//! How the host and a plugin talk. This is for the host; plugin authors need none of it.
//!
//! The binary interface in [`abi`] never changes. The JSON messages here may grow under three
//! rules: a new field has a default, a new request is one that the host can do without, and
//! nothing is renamed or removed.
//!
//! Most samples need no JSON, which would be a quarter of their cost. An empty request with one
//! word repeats the previous sample's tick with that word as its seconds, and an empty reply is
//! the default one.

pub mod abi;
mod client;
mod counting;
mod guard;
pub mod judging;
pub(crate) mod profiling;
pub mod recorded;
mod server;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use crate::timeline::read_spans;
use crate::{Error, Exit, Group, Options, OsText, Program, Progress, Remarks, Table, Usage};
pub use client::{Connection, Row};
pub use server::serve;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
enum Request {
    Describe,
    OpenSource {
        setup: Setup,
    },
    Judge {
        question: judging::Question,
    },
    OpenStore {
        path: OsText,
        options: Options,
    },
    ReadStore {
        table: usize,
        rows: std::ops::Range<u64>,
    },
    OpenBackend {
        setup: Setup,
    },
    OpenProfiler {
        setup: Setup,
    },
    Profiling {
        question: profiling::Question,
    },
    Attach {
        program: Program,
    },
    Start {
        group: Group,
        program: Program,
    },
    Sample {
        tick: Tick,
    },
    Poll {
        seconds: f64,
    },
    Read,
    Counting {
        question: counting::Question,
    },
    Finish {
        exit: Exit,
        usage: Usage,
    },
    Next {
        progress: Progress,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Reply {
    value: serde_json::Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
    remarks: Remarks,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    breakdowns: Vec<crate::Breakdown>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    counts: Vec<crate::Count>,
}

/// The circumstances in which a source or backend opens.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub options: Options,
    pub sysroot: OsText,
    pub files: OsText,
    pub model: Option<String>,
    pub devices: Vec<u32>,
    pub pass: OsText,
    /// With a table's name added, the file whose maker records that table. Empty for a lone rank.
    pub claims: OsText,
    /// The file for spans, and how many it may take.
    pub timeline: Option<(OsText, u64)>,
    #[serde(skip_serializing_if = "ProfilerSetup::is_unused")]
    pub profiling: Box<ProfilerSetup>,
}

/// What only a profiler is told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProfilerSetup {
    pub pass: crate::Pass,
    pub rank: u32,
    pub program: OsText,
    pub instrumentation: crate::Instrumentation,
    pub chosen: crate::Chosen,
    pub path_limit: Option<u64>,
    pub groups: Vec<Group>,
    pub path_group: Option<Group>,
    /// The command that guards the profile, and the file by which it is promised.
    pub guard: Vec<OsText>,
    pub promise: OsText,
}

impl ProfilerSetup {
    fn is_unused(&self) -> bool {
        *self == Self::default()
    }
}

/// What a source or backend asks for when it has opened.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Opened {
    pub tables: Vec<Table>,
    pub environment: BTreeMap<String, OsText>,
    pub poll_every: Option<Duration>,
    pub claimed: Vec<String>,
    pub list_entries: Vec<(String, OsText)>,
    pub overridden: Vec<String>,
    pub measurement_memory: Option<OsText>,
}

/// The moment of a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tick {
    pub first: bool,
    pub last: bool,
    pub seconds: f64,
    pub reaped: Usage,
}

#[cfg(test)]
mod tests;
