//! Starts a program, passes signals on to it, and waits for it.

mod bystanders;
mod child;
mod dispositions;
mod ending;
mod environment;
mod error;
mod limits;
mod reaped_io;
mod reaper;
mod signals;
mod stdin;
mod stops;
mod target;

pub use dispositions::{block_all, end_as, end_with};
pub use ending::{note_killed_ranks, shell_notice};
pub use environment::Environment;
pub use error::{Error, INCOMPLETE};
pub use limits::{check_limits, reduce_memory_use};
pub use reaper::Reaped;
pub use signals::Signals;
pub use stdin::{Input, StdinMark};
pub use target::{Ended, Target};
