//! The experiment directory: claiming it, filling it, and completing it after a kill.

mod directory;
mod publish;
mod recover;

pub use directory::Directory;
pub use publish::publish;
pub use recover::{open, this_process};
