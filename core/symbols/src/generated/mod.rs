//! What runtimes tell of the code that they compile while a program runs.

mod code;
mod dump;
mod listing;
mod map;
mod names;
mod object;

pub use self::code::{Code, Event, Unreadable};
pub use self::dump::DumpReader;
pub use self::listing::{Listed, Listing};
pub use self::map::MapReader;
pub use self::names::{Described, Part, describe};
pub use self::object::LoadedObject;
