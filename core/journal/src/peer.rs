use std::path::{Path, PathBuf};

use perfrig_batch::RankInJob;

use crate::Warnings;

/// The remedy for what ranks cannot do without a common parent.
pub const LAUNCHER_INSIDE: &str =
    "put the launcher after perfrig, as in 'perfrig run -- srun ./app'";

/// One of the ranks that a launcher has started, each with a `perfrig run` of its own.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub rank: u32,
    /// `None` if the launcher does not tell.
    pub size: Option<u32>,
    /// How many ranks there are at least.
    pub fewest: u32,
    /// `None` if nothing tells this launch from another. Such ranks cannot meet.
    pub(crate) launch: Option<u64>,
}

impl Peer {
    /// `None` unless a launcher has started this process, and perhaps others with it.
    pub fn of_this_process() -> Option<Self> {
        let place = RankInJob::from_environment().filter(RankInJob::was_launched)?;
        let RankInJob { rank, size, .. } = place;
        let peer = Self { rank, size, fewest: place.fewest(), launch: place.launch_id() };
        Some(peer).filter(|_| size != Some(1))
    }

    /// Whether the ranks can find each other, and so measure into one directory.
    pub fn is_matched(&self) -> bool {
        self.launch.is_some()
    }

    /// Where a rank that is not matched measures by itself, if all were given `output`.
    pub fn own_output(&self, output: Option<&Path>, warnings: &Warnings) -> Option<PathBuf> {
        // Without a size, only a second rank knows that there are several.
        if self.rank == u32::from(self.size.is_none()) {
            let place = output.map(|path| format!(", from rank 1 on in {}/rank-N", path.display()));
            warnings.warn(&format!(
                "the ranks of this launcher cannot find each other, so each is measured alone{}; \
                 {LAUNCHER_INSIDE}",
                place.unwrap_or_default()
            ));
        }
        output.map(|path| match self.rank {
            0 => path.into(),
            rank => path.join(format!("rank-{rank}")),
        })
    }

    /// The size, or a guess that lets this rank share its node.
    pub fn processes(&self) -> u32 {
        self.fewest.max(2)
    }
}
