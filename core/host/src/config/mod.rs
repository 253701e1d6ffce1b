//! What the user and the site have set.

mod assignment;
mod file;

pub use assignment::Assignment;
pub use file::Defaults;
use perfrig_machine::{prefix, user_directory};
pub use perfrig_settings::parse_interval;
