//! What the analysis adds to a rank's profile.

use perfrig_sdk::profile::{Metric, Profile};

use super::states::{STATES, seconds};

pub const VISITS: usize = 0;
/// Each is followed by that for the other direction.
pub const BYTES: usize = 1;
pub const FILE_BYTES: usize = 3;
pub const WAITING: usize = 5;
pub const TRANSFER: usize = 6;
pub const CRITICAL_PATH: usize = 7;
pub const IMBALANCE: usize = 8;
pub const OVERHEAD: usize = 9;
pub const LOCK_WAIT: usize = 10;
/// Followed by all others.
pub const FIRST_STATE: usize = 11;

pub fn is_for_files(metric: usize) -> bool {
    (FILE_BYTES..WAITING).contains(&metric)
}

/// All that it can add.
pub fn metrics() -> Vec<Metric> {
    let own = [
        Metric::count(Metric::VISITS, "Calls of MPI", "occ"),
        Metric::count("bytes_sent", "Bytes sent", "bytes"),
        Metric::count("bytes_received", "Bytes received", "bytes"),
        Metric::count("io_bytes_written", "Bytes written", "bytes"),
        Metric::count("io_bytes_read", "Bytes read", "bytes"),
        seconds("mpi_wait", "Waiting in MPI"),
        seconds("mpi_transfer", "Transfer in MPI"),
        seconds("critical_path", "Critical path"),
        seconds("omp_imbalance", "OpenMP imbalance"),
        seconds("omp_overhead", "OpenMP overhead"),
        seconds("omp_lock_wait", "OpenMP lock waits"),
    ];
    own.into_iter().chain(STATES.map(|(name, title)| seconds(name, title))).collect()
}

/// How often one thread has made a call.
pub(super) struct Called {
    pub pid: u32,
    pub tid: u32,
    pub spot: u32,
    pub role: String,
    pub visits: u64,
}

#[derive(Default)]
pub struct Costs {
    pub(super) calls: Vec<Called>,
    /// Those that were measured. One without costs is 0 everywhere.
    pub(super) measured: Vec<usize>,
    /// A process and a thread; a spot, or else the program; a metric, and its value.
    pub(super) list: Vec<([u32; 2], Option<u32>, usize, f64)>,
}

impl Costs {
    /// They replace what an earlier analysis has added.
    pub fn add_to(&self, profile: &mut Profile) {
        let anchors = profile.details.anchors.clone();
        let is_path = |path: &u32| (*path as usize) < profile.paths.list().len();
        if anchors.is_empty() || !anchors.iter().all(is_path) {
            return;
        }
        let root = profile.stack(anchors[0]).last();
        // Hooks count the same calls.
        let first = if profile.details.exact.is_some() { WAITING } else { 0 };
        let (all, mut numbers) = (metrics(), [None; FIRST_STATE + STATES.len()]);
        for metric in self.measured.iter().copied().filter(|metric| *metric >= first) {
            let known = profile.metric_named(&all[metric].name);
            numbers[metric] = known.or_else(|| Some(profile.metrics.number(&all[metric])));
        }
        for thread in &mut profile.threads {
            thread.costs.retain(|cost| !numbers.contains(&Some(cost.metric)));
        }
        for ([pid, tid], spot, metric, value) in &self.list {
            let path = spot.map_or(root, |spot| anchors.get(spot as usize).copied());
            // A thread or a process that has had no sample has no place of its own.
            let threads = &profile.threads;
            let own = threads.iter().rposition(|it| (it.pid, it.tid) == (*pid, *tid));
            let position =
                own.or_else(|| threads.iter().position(|it| it.pid == *pid)).unwrap_or(0);
            if let (Some(thread), Some(path), Some(metric)) =
                (profile.threads.get_mut(position), path, numbers[*metric])
            {
                thread.add(path, metric, *value);
            }
        }
    }
}
