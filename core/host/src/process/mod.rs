//! Starting the program, passing signals on to it, and waiting for it.

mod bystanders;
mod child;
mod dispositions;
mod ending;
mod limits;
mod reaper;
mod signals;
mod stdin;
mod stops;

pub use child::Held;
pub use dispositions::{block_all, end_by_signal};
pub use ending::{end_with, note_killed_ranks, shell_notice};
pub use limits::{check_limits, economise};
pub use reaper::{Accounts, Reaper};
pub use signals::Signals;
pub use stdin::{Input, StdinMark};
