//! The JSON messages between the host and a plugin.

use serde::{Deserialize, Serialize};

use crate::setup::Setup;
use crate::source::Tick;
use crate::{Error, Exit, Group, Options, OsText, PassContext, Program, Progress};
use crate::{Remarks, Target, Usage};

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub(super) enum Request {
    Describe,
    OpenSource {
        setup: Setup,
    },
    Judge {
        question: JudgeQuestion,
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
        question: ProfilingQuestion,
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
        question: CountingQuestion,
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
pub(super) struct Reply {
    pub value: serde_json::Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    pub remarks: Remarks,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub breakdowns: Vec<crate::Breakdown>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub counts: Vec<crate::Count>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub measures: Vec<crate::check::Measure>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct JudgeQuestion {
    pub options: Options,
    pub number: u64,
    /// As text, so that serde need not buffer it value by value.
    pub evidence: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "about", rename_all = "snake_case")]
pub(super) enum CountingQuestion {
    Hardware,
    Catalog,
    Resolve {
        request: String,
    },
    Watch {
        group: Group,
        target: Target,
    },
    SetCounting {
        counting: bool,
    },
    ReadCpu {
        cpu: u32,
        shared: bool,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "about", rename_all = "snake_case")]
pub(super) enum ProfilingQuestion {
    BeforePass {
        context: PassContext,
    },
    AfterPass {
        context: PassContext,
    },
    Rescue {
        file: OsText,
    },
    Profile,
    Stop,
    #[serde(other)]
    Unknown,
}
