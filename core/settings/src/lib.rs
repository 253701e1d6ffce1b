//! The TOML files that users write, and messages about their mistakes.

mod document;
mod editor;
mod words;

pub use document::{Document, Entry, read_text};
pub use editor::edit;
pub use words::{INTERVALS, likely, parse_interval, parse_seconds, parse_size, suggest};
