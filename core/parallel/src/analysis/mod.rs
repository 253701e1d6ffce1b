//! Finds the waits of a run, and their causes.

mod blame;
mod costs;
mod critical;
mod matching;
mod recorded;
mod states;
mod summing;
mod tally;
mod totals;
mod waits;

use std::io;
use std::path::Path;

pub use self::costs::{Costs, metrics};
pub use self::states::STATES;
pub use self::summing::Summary;
use self::summing::Summing;
use self::waits::Waits;
use crate::run::Run;

/// `each` gets the position of each of the run's ranks, and what to add to its profile.
pub fn analyse(
    run: &Run,
    scratch: &Path,
    mut each: impl FnMut(usize, &Costs) -> io::Result<()>,
) -> io::Result<Summary> {
    let mut summing = Summing::new(run, Waits::find(run, scratch)?);
    for rank in 0..run.ranks.len() {
        each(rank, &summing.add(rank, run.record(rank)?))?;
    }
    Ok(summing.finish())
}
