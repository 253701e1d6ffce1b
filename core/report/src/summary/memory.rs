//! The figures that the findings about memory rest on.

use serde::Serialize;

use super::figures::Picker;
use crate::figure::Figure;

/// Each is the highest of any rank.
#[derive(Debug, Serialize)]
pub struct MemoryBounds {
    pub held_memory: Option<Figure>,
    pub memory_ceiling: Option<Figure>,
    pub call_path_memory: Option<Figure>,
    pub job_held_memory: Option<Figure>,
    pub job_peak_memory: Option<Figure>,
    pub node_memory_growth: Option<Figure>,
    pub tmpfs_memory: Option<Figure>,
    pub tmpfs_written: Option<Figure>,
}

impl MemoryBounds {
    pub fn new(picker: &Picker) -> Self {
        let highest = |name| picker.metric("Tasks", name, f64::max);
        Self {
            held_memory: highest("HeldMemory"),
            memory_ceiling: highest("MemoryCeiling"),
            call_path_memory: highest("CallPathMemory"),
            job_held_memory: highest("JobHeldMemory"),
            job_peak_memory: highest("JobPeakMemory"),
            node_memory_growth: highest("NodeMemoryGrowth"),
            tmpfs_memory: highest("TmpfsMemory"),
            tmpfs_written: highest("TmpfsWritten"),
        }
    }
}
