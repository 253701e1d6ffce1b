//! Job scripts for Slurm, and the list of submitted jobs. `docs/jobs.md` describes both.

mod defaults;
mod error;
mod list;
mod new_job;
pub mod results;
pub mod script;
mod slurm;
mod state;

pub use defaults::JobDefaults;
pub use error::{Error, Warn};
pub use list::{Job, List, Submitted, shown_path, table};
pub use new_job::{NewJob, Order, Plan, Source, check_program};
pub use state::State;
