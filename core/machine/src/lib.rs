//! Cheap, repeated reading of `/proc` and `/sys`, for the host and for plugins.

pub mod cgroup;
pub mod cpu_list;
pub mod cpus;
mod directories;
mod files;
pub mod identity;
pub mod limits;
mod newest_pid;
mod node_clock;
mod own_cpus;
pub mod process;
mod tally;
pub mod topology;
pub mod trust;

pub use directories::{prefix, user_directory};
pub use files::{KernelFile, entries, find_program, read_line};
pub use newest_pid::NewestPid;
pub use node_clock::NodeClock;
pub use own_cpus::OwnCpus;
pub use tally::Tally;

/// Slurm's "MB".
pub const MIB: f64 = 1024.0 * 1024.0;
