//! Starting the program, passing signals on to it, and waiting for it.

mod child;
mod dispositions;
mod reaper;
mod signals;

pub use child::Held;
pub use reaper::{Accounts, Reaper};
pub use signals::Signals;
