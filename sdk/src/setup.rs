//! What the host and a plugin tell each other when the plugin opens.
#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Group, Options, OsText, Table};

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
    /// Whether the program was started by somebody else.
    pub is_attached: bool,
    /// Whether measuring may begin after the program's start, or stop before its end.
    pub has_window: bool,
    #[serde(skip_serializing_if = "ProfilerSetup::is_unused")]
    pub profiling: Box<ProfilerSetup>,
}

/// What only a profiler is told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProfilerSetup {
    pub pass: crate::Pass,
    pub rank: u32,
    pub command: Vec<OsText>,
    pub program: OsText,
    pub instrumentation: crate::Instrumentation,
    pub chosen: crate::Chosen,
    pub path_limit: Option<u64>,
    pub groups: Vec<Group>,
    pub path_group: Option<Group>,
    /// The command that guards the profile, and the file by which it is promised.
    pub guard: Vec<OsText>,
    pub promise: OsText,
    /// The rank's journal.
    pub journal: OsText,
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
