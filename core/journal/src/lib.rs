//! What a rank writes as it goes, and how that becomes an experiment.
//!
//! All that a rank records is an event, which is both applied to a [`Recording`] and appended to a
//! journal. Replaying the journal gives the same recording, so an experiment can be completed
//! after a kill.

mod begin;
mod directory;
mod elsewhere;
mod error;
mod format;
mod gather;
mod joins;
mod lock;
mod meeting;
mod node;
mod parallel;
mod peer;
mod profile;
mod publish;
mod rank_profile;
mod recorder;
mod recording;
mod recover;
pub mod room;
mod timeline;
mod warnings;
mod writers;

pub use begin::new_experiment;
pub use directory::{Directory, check_output};
pub use error::Error;
pub use format::{Entry, Event, spans_file};
pub use gather::{Gathered, gather, name_gaps};
pub use joins::Joins;
pub use lock::CompletionLock;
pub use meeting::Joined;
pub use node::this_node;
pub use peer::{LAUNCHER_INSIDE, Peer};
pub use profile::{merge_profiles, overview};
pub use publish::publish;
pub use rank_profile::{
    await_guards, await_profiles, join_parts, part_file, profile_file, promise_file, save_profile,
    save_so_far,
};
pub use recorder::Recorder;
pub use recording::{RankInPass, Recording};
pub use recover::{has_journals, open};
pub use warnings::Warnings;
pub use writers::this_process;
