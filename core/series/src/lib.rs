//! Time series in the layout of Slurm's merged HDF5 profiles.

mod raw;
mod writer;

pub use writer::{NodeInfo, SeriesWriter, TableWriter};
