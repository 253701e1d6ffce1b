//! What one rank records in one pass. Everything is an event, which is both applied to a
//! [`Recording`] and appended to a journal; replaying the journal gives the same recording.

mod journal;
mod recorder;
mod recording;
mod summary;

pub use journal::{Entry, Event, JournalReader};
pub use recorder::Recorder;
pub use recording::Recording;
pub use summary::summarise;
