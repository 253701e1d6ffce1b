//! What one rank records in one pass. Everything is an event, which is both applied to a
//! [`Recording`] and appended to a journal; replaying the journal gives the same recording.

mod journal;
mod recorder;
mod recording;

pub use journal::{Entry, Event, JournalReader, rest_file};
pub use recorder::Recorder;
pub use recording::{Place, Recording};

/// Where the plugin in a slot leaves its part of the timeline.
pub fn spans_file(journal: &std::path::Path, slot: usize) -> std::path::PathBuf {
    let mut name = journal.as_os_str().to_owned();
    name.push(format!(".spans-{slot}"));
    name.into()
}
