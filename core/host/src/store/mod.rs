//! The experiment directory: claiming it, filling it, and completing it after a kill.

mod directory;
mod profile;
mod publish;
mod recover;
mod timeline;

pub use directory::{Directory, release_reserve};
pub use profile::{await_calls, calls_file, merge_calls, merge_with, name_ranks, overview};
pub use publish::publish;
pub use recover::{open, replay, this_process};
