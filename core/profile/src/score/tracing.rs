//! The memory that Score-P needs to trace a run, which may have another size than the profiled one.

use super::{BUFFER_BYTES, Estimate, Group, RegionType, Score, most_threads};
use crate::{Error, Filter, Profile};

/// Score-P's default. Definitions and the like come out of the same memory as the trace.
const DEFAULT_MEMORY_BYTES: u64 = 16_000 << 10;
/// What Score-P's profile takes for a call path in a thread, and for each counter there, rounded up.
const PATH_BYTES: u64 = 256;
const COUNTER_BYTES: u64 = 64;

#[derive(Clone, Copy, Debug)]
pub struct TracedRun {
    /// `None` for as many as in the profiled run.
    pub processes: Option<u64>,
    /// Of OpenMP, in each process. `None` if that is left to OpenMP.
    pub threads: Option<u64>,
    /// OpenMP then starts a thread for each.
    pub cpus: u64,
    /// How many are recorded with each call and return.
    pub counters: u32,
    /// Locations that are not threads, such as those for a whole process's counters.
    pub other_locations: u64,
}

impl TracedRun {
    /// With less, Score-P may abort the program however short the trace is.
    pub fn least_memory_bytes(&self) -> u64 {
        DEFAULT_MEMORY_BYTES
            + BUFFER_BYTES * (self.threads.unwrap_or(self.cpus) + self.other_locations)
    }

    /// Fewer processes are taken to share the same work, and each further thread to add its own
    /// OpenMP events.
    pub fn estimate(&self, profile: &Profile, filter: &Filter) -> Result<Estimate, Error> {
        let (definitions, score) =
            (profile.definitions(), Score::new(profile, Some(filter), self.counters)?);
        let of_openmp = score.groups.get(&RegionType::OpenMp).map(Group::sums).unwrap_or_default();
        let (team, threads) =
            (most_threads(definitions, "OMP thread") + 1, most_threads(definitions, ""));
        let by_default = if of_openmp.visits > 0 { self.cpus } else { team };
        let more_threads = self.threads.unwrap_or(by_default).saturating_sub(team);
        let ranks = profile.rank_count();
        let fewer_processes =
            self.processes.map_or(1.0, |now| (ranks as f64 / now.max(1) as f64).max(1.0));

        let added = of_openmp.max_buffer_bytes as f64 * more_threads as f64 / team as f64;
        let buffer = (score.estimate.max_buffer_bytes as f64 + added) * fewer_processes;
        let threads = threads + more_threads;
        let path_bytes = PATH_BYTES + COUNTER_BYTES * u64::from(self.counters);
        let of_profile = definitions.call_paths.len() as f64 * threads as f64 * path_bytes as f64;
        let fixed = Self { threads: Some(threads), ..*self }.least_memory_bytes();
        Ok(Estimate {
            trace_bytes: (score.estimate.trace_bytes as f64 + added * ranks as f64) as u64,
            max_buffer_bytes: buffer as u64,
            total_memory_bytes: (buffer + of_profile + fixed as f64) as u64,
            ..score.estimate
        })
    }
}
