//! The kinds of waiting, and what can happen in which call.

use perfrig_sdk::profile::Metric;

use crate::record::Site;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    LateSender,
    LateReceiver,
    Barrier,
    AllToAll,
    LateBroadcast,
    EarlyReduce,
    EarlyScan,
    Finalize,
    /// The root of a reduction or a gather waits for the senders after the first.
    LateContribution,
    /// In a collective with a root, a sender waits for a receiver.
    CollectiveReceiver,
    NonBlocking,
    Polling,
}

/// By [`State`]. All but the last four are Scalasca's names.
pub const STATES: [(&str, &str); 12] = [
    ("mpi_latesender", "Late sender"),
    ("mpi_latereceiver", "Late receiver"),
    ("mpi_barrier_wait", "Wait at barrier"),
    ("mpi_wait_nxn", "Wait at N x N"),
    ("mpi_latebroadcast", "Late broadcast"),
    ("mpi_earlyreduce", "Early reduce"),
    ("mpi_earlyscan", "Early scan"),
    ("mpi_finalize_wait", "Wait at MPI_Finalize"),
    ("mpi_latecontribution", "Late contribution"),
    ("mpi_collective_latereceiver", "Late receiver of a collective"),
    ("mpi_nonblocking_wait", "Wait for a non-blocking collective"),
    ("mpi_polling", "Probing and testing"),
];

/// Seconds, by [`State`].
pub type Waits = [f64; STATES.len()];

pub fn seconds(name: &str, title: &str) -> Metric {
    Metric::amount(name, title, "sec")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Start,
    /// With the state that is likeliest there.
    MayWait(State),
    /// It only starts something, or tests it.
    Immediate,
    /// Its waiting is not known.
    Other,
    OpenMp,
}

impl Class {
    pub fn of(site: &Site) -> Self {
        use State::*;
        let Some(name) = site.name.strip_prefix("MPI_") else { return Self::OpenMp };
        let is_immediate = name.ends_with("_init")
            || ["I", "Test", "Start", "Request_", "Mrecv", "Probe"]
                .iter()
                .any(|it| name.starts_with(it));
        Self::MayWait(match site.role.as_str() {
            _ if name.starts_with("Init") => return Self::Start,
            _ if name == "Finalize" => Finalize,
            role if role.starts_with("file_io") || ["function", "rma"].contains(&role) => {
                return Self::Other;
            }
            _ if name.starts_with("Neighbor_") => return Self::Other,
            _ if is_immediate => return Self::Immediate,
            "barrier" => Barrier,
            "all2all" => AllToAll,
            "one2all" => LateBroadcast,
            "all2one" => EarlyReduce,
            "other collective" => EarlyScan,
            _ if name.ends_with("send") || name == "Send" => LateReceiver,
            _ => LateSender,
        })
    }
}
