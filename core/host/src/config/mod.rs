//! What the user and the site have set.

mod assignment;
mod file;
mod jobs;

pub use assignment::Assignment;
pub use file::Defaults;
pub use jobs::JobDefaults;
use perfrig_machine::{prefix, user_directory};
pub use perfrig_settings::parse_interval;
