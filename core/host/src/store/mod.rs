//! The experiment directory: claiming it, filling it, and completing it after a kill.

mod directory;
mod elsewhere;
mod gather;
mod meeting;
mod profile;
mod publish;
mod recover;
mod timeline;
mod turn;
mod writers;

pub use directory::{Directory, check_output, release_reserve};
pub use elsewhere::save_anywhere;
pub use gather::{Gathered, gather, name_gaps};
pub use meeting::{Joined, Peer};
pub use profile::{
    FEWEST_SAMPLES, await_calls, calls_file, merge_calls, merge_with, name_ranks, overview,
    samples_file,
};
pub use publish::publish;
pub use recover::{has_journals, open};
pub use writers::this_process;
