//! Call-path profiles in Cube's `.cubex` format, and Score-P's scores and filters for them.
//! `docs/profiles.md` and `docs/filters.md` describe the formats and the rules.

mod align;
mod by_region;
mod counted;
mod cubex;
mod error;
mod filter;
mod filter_check;
mod first_format;
mod generate;
mod join;
pub mod marks;
mod merge;
mod model;
mod overhead;
mod own;
mod places;
mod region_type;
mod score;
mod symbol;
mod text;
pub mod trace;
mod tree;
mod view;

pub use align::{Aligned, SharedRegions};
pub use counted::{Tally, counted_metrics};
pub use cubex::{
    Cell, PROFILE_FILE, Profile, Row, Scope, Value, Values, WriteError, Writer, has_wait_states,
};
pub use error::{Error, SyntaxError};
pub use filter::Filter;
pub use filter_check::FilterCheck;
pub use first_format::read_first_format;
pub use generate::{
    Generated, ScoreRule, filter_by_rule, filter_for_budget, filter_template, only_known_functions,
};
pub use join::join;
pub use merge::{Accounts, Merge, RankFile, explain_missed_time, name_ranks};
pub use model::{
    Attributes, CallPath, Definitions, Location, Metric, MetricKind, Node, Parameter, Process,
    Region, ValueType,
};
pub use overhead::Overhead;
pub use own::OwnFrames;
pub use score::{Estimate, Order, Score, ScoreTable, TableOptions, TracedRun, estimate};
pub use view::{Dump, Layout, LineCosts, Stacks, View, ViewOptions, region_summary};
