//! A [`Check`] reads the [`Evidence`] of a measurement, and says what held the program back.

mod calls;
mod commands;
mod evidence;
mod finding;
mod limit;
mod nodes;

use serde::{Deserialize, Serialize};

pub use self::calls::{Function, Overhead, Team, Worker};
pub use self::commands::Commands;
pub use self::evidence::{Counted, Counters, Evidence, Reading, is_mpi_setup};
pub use self::finding::{CannotTell, Finding, Judgement};
pub(crate) use self::limit::take_measures;
pub use self::limit::{Limit, Measure};
pub use self::nodes::{Crowding, Gpu, IoPhases, Memory, Node, Starvation, Task};
use crate::Options;

/// Looks for one cause of a slow or wasteful run, whenever a report is made.
pub trait Check: 'static {
    /// Reports list the checks by this number, and then by name. A check of a cause needs a lower
    /// one than the checks of its [symptoms](Finding::explains).
    const ORDER: u32 = 1000;

    /// Whether it is also asked about a run that is [partial](Evidence::is_partial) or under half
    /// a second long. It can then give findings, but "all is fine" counts as "cannot tell".
    const JUDGES_ANY_RUN: bool = false;

    /// The limits that the report lists even if the run had nothing to hold against them.
    const LIMITS: &[Limit] = &[];

    /// Gives the findings, none if all is fine, or the reason why the evidence does not tell.
    fn judge(evidence: &Evidence, options: &Options) -> Judgement;
}

/// What a plugin's description says of its [`Check`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CheckDescription {
    /// See [`Check::ORDER`].
    pub order: u32,
    /// See [`Check::JUDGES_ANY_RUN`].
    pub judges_any_run: bool,
}
