//! A profile for people and for other programs.

mod dump;
mod lines;
mod places;
mod show;
mod table;

pub use dump::Dump;
pub use places::LineCosts;
pub(crate) use show::default_metric;
pub use show::{Layout, View, ViewOptions, region_summary};
