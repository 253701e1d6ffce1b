//! The summary of an experiment. [`Summary`] serialises to the JSON form and displays as the text.

mod call_paths;
mod counters;
mod figures;
pub mod format;
mod summary;
mod text;

pub use figures::Figure;
pub use summary::Summary;
