//! The bytes of collective calls. A process's own share counts too, in place or not.
#![allow(unsafe_code)]

use super::arguments::{Arguments, Bytes};
use crate::site_layout::operation;

#[derive(Clone, Copy)]
pub enum Collective {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    Scan,
    Exscan,
    ReduceScatter,
    ReduceScatterBlock,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    Alltoallw,
}

impl Collective {
    /// Its number in a trace, and the position of its communicator. A root comes just before that.
    pub fn facts(self) -> (u8, usize) {
        match self {
            Self::Barrier => (operation::BARRIER, 0),
            Self::Bcast => (operation::BCAST, 4),
            Self::Reduce => (operation::REDUCE, 6),
            Self::Allreduce => (operation::ALLREDUCE, 5),
            Self::Scan => (operation::SCAN, 5),
            Self::Exscan => (operation::EXSCAN, 5),
            Self::ReduceScatter => (operation::REDUCE_SCATTER, 5),
            Self::ReduceScatterBlock => (operation::REDUCE_SCATTER_BLOCK, 5),
            Self::Gather => (operation::GATHER, 7),
            Self::Gatherv => (operation::GATHERV, 8),
            Self::Scatter => (operation::SCATTER, 7),
            Self::Scatterv => (operation::SCATTERV, 8),
            Self::Allgather => (operation::ALLGATHER, 6),
            Self::Allgatherv => (operation::ALLGATHERV, 7),
            Self::Alltoall => (operation::ALLTOALL, 6),
            Self::Alltoallv => (operation::ALLTOALLV, 8),
            Self::Alltoallw => (operation::ALLTOALLW, 8),
        }
    }

    pub fn has_root(self) -> bool {
        use Collective::*;
        matches!(self, Bcast | Reduce | Gather | Gatherv | Scatter | Scatterv)
    }
}

impl Arguments<'_> {
    fn is_in_place(&self, at: usize) -> bool {
        self.word(at) == self.library.in_place
    }

    /// From the array of counts at `at`.
    fn count_for(&self, at: usize, rank: u64) -> u64 {
        // SAFETY: MPI has accepted an array with a count for each peer.
        unsafe {
            match self.large {
                true => (self.word(at) as *const u64).add(rank as usize).read(),
                false => (self.word(at) as *const i32).add(rank as usize).read().max(0) as u64,
            }
        }
    }

    fn bytes_for(&self, counts: usize, datatype: usize, ranks: core::ops::Range<u64>) -> u64 {
        self.library
            .bytes(ranks.map(|rank| self.count_for(counts, rank)).sum(), self.word(datatype))
    }

    fn own(&self, communicator: usize) -> core::ops::Range<u64> {
        let rank = self.library.rank(self.word(communicator)) as u64;
        rank..rank + 1
    }

    fn peers(&self, communicator: usize) -> u64 {
        self.library.peers(self.word(communicator))
    }

    /// Whether this process is the root, and whether it has a share. The communicator follows.
    fn part(&self, root: usize) -> (bool, bool) {
        let (library, communicator, root) =
            (self.library, self.word(root + 1), self.word(root) as i32);
        match library.is_inter(communicator) {
            true => (root == library.root, root >= 0),
            false => (root == library.rank(communicator), true),
        }
    }
}

fn when(condition: bool, bytes: impl FnOnce() -> u64) -> u64 {
    if condition { bytes() } else { 0 }
}

/// Arguments that MPI ignores in this process may hold anything, so each is read only if it counts.
pub fn moved(collective: Collective, call: &Arguments) -> Bytes {
    let library = call.library;
    let own_or = |in_place: usize, otherwise: usize, own: &dyn Fn() -> u64| {
        if call.is_in_place(in_place) { own() } else { call.bytes(otherwise) }
    };
    let (sent, received) = match collective {
        Collective::Barrier => (0, 0),
        Collective::Bcast => {
            let (is_root, has_share) = call.part(3);
            (when(is_root, || call.bytes(1)), when(has_share && !is_root, || call.bytes(1)))
        }
        Collective::Reduce => {
            let (is_root, has_share) = call.part(5);
            (when(has_share, || call.bytes(2)), when(is_root, || call.bytes(2)))
        }
        Collective::Allreduce | Collective::Scan => (call.bytes(2), call.bytes(2)),
        Collective::Exscan => (call.bytes(2), when(call.own(5).start > 0, || call.bytes(2))),
        Collective::ReduceScatter => {
            (call.bytes_for(2, 3, 0..library.size(call.word(5))), call.bytes_for(2, 3, call.own(5)))
        }
        Collective::ReduceScatterBlock => {
            (call.bytes(2) * library.size(call.word(5)), call.bytes(2))
        }
        Collective::Gather => {
            let (is_root, has_share) = call.part(6);
            (
                when(has_share, || own_or(0, 1, &|| call.bytes(4))),
                when(is_root, || call.bytes(4) * call.peers(7)),
            )
        }
        Collective::Gatherv => {
            let (is_root, has_share) = call.part(7);
            let sent = when(has_share, || own_or(0, 1, &|| call.bytes_for(4, 6, call.own(8))));
            (sent, when(is_root, || call.bytes_for(4, 6, 0..call.peers(8))))
        }
        Collective::Scatter => {
            let (is_root, has_share) = call.part(6);
            (
                when(is_root, || call.bytes(1) * call.peers(7)),
                when(has_share, || own_or(3, 4, &|| call.bytes(1))),
            )
        }
        Collective::Scatterv => {
            let (is_root, has_share) = call.part(7);
            let received = when(has_share, || own_or(4, 5, &|| call.bytes_for(1, 3, call.own(8))));
            (when(is_root, || call.bytes_for(1, 3, 0..call.peers(8))), received)
        }
        Collective::Allgather => (own_or(0, 1, &|| call.bytes(4)), call.bytes(4) * call.peers(6)),
        Collective::Allgatherv => (
            own_or(0, 1, &|| call.bytes_for(4, 6, call.own(7))),
            call.bytes_for(4, 6, 0..call.peers(7)),
        ),
        Collective::Alltoall => {
            (own_or(0, 1, &|| call.bytes(4)) * call.peers(6), call.bytes(4) * call.peers(6))
        }
        Collective::Alltoallv | Collective::Alltoallw => {
            let total = |counts, types| match collective {
                Collective::Alltoallv => call.bytes_for(counts, types, 0..call.peers(8)),
                _ => (0..call.peers(8)).fold(0, |sum, rank| {
                    // SAFETY: MPI has accepted an array with a type for each peer.
                    let datatype = unsafe { library.handle(call.word(types), rank) };
                    sum + library.bytes(call.count_for(counts, rank), datatype)
                }),
            };
            let received = total(5, 7);
            (if call.is_in_place(0) { received } else { total(1, 3) }, received)
        }
    };
    Bytes { sent, received }
}
