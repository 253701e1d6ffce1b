//! Call-path profiles in Cube's `.cubex` format.

mod cubex;
pub mod marks;
mod model;
mod tree;

pub use cubex::{Cell, WriteError, Writer};
pub use model::{
    Attributes, CallPath, Definitions, Location, Metric, MetricKind, Node, Parameter, Process,
    Region, ValueType,
};
