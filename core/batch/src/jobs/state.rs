//! The states of a job.

use serde::{Deserialize, Serialize};

/// In the order in which one task of an array speaks for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Completing,
    Suspended,
    Pending,
    /// Slurm does not answer, so it may or may not have ended.
    Unknown,
    Failed,
    OutOfMemory,
    NodeFail,
    Timeout,
    Preempted,
    Cancelled,
    Completed,
    /// It is over, and nothing says how.
    #[serde(other)]
    Ended,
}

impl State {
    pub fn is_over(self) -> bool {
        self > Self::Unknown
    }

    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }

    /// A state that is not known here may not be the last.
    pub(crate) fn from_slurm(word: &str) -> Self {
        match word.split(' ').next().unwrap_or_default() {
            "COMPLETED" => Self::Completed,
            "FAILED" => Self::Failed,
            "CANCELLED" => Self::Cancelled,
            "TIMEOUT" | "DEADLINE" => Self::Timeout,
            "NODE_FAIL" | "BOOT_FAIL" => Self::NodeFail,
            "PREEMPTED" => Self::Preempted,
            "OUT_OF_MEMORY" => Self::OutOfMemory,
            "RUNNING" | "CONFIGURING" | "RESIZING" | "SIGNALING" => Self::Running,
            "COMPLETING" | "STAGE_OUT" => Self::Completing,
            "SUSPENDED" | "STOPPED" => Self::Suspended,
            _ => Self::Pending,
        }
    }
}

/// What is known of a job, or of one task of an array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub state: State,
    /// The script's, with 128 added to a signal.
    #[serde(default)]
    pub exit_status: Option<u8>,
    /// How often it had been requeued.
    #[serde(default)]
    pub restarts: u32,
}

impl Standing {
    pub fn bare(state: State) -> Self {
        Self { state, exit_status: None, restarts: 0 }
    }
}
