//! What users write and read: their files, messages about their mistakes, and text made safe to show.

mod defaults;
mod document;
mod editor;
pub mod format;
mod names;
mod options;
mod text;
mod words;

pub use defaults::{Assignment, Defaults};
pub use document::{Document, Entry};
pub use editor::edit;
pub use options::parse_option_value;
pub use text::{decode, decode_lossy, plain_lines, read_text, read_with_own_line_ends};
pub use words::{INTERVALS, likely, parse_interval, parse_seconds, parse_size, suggest};
