//! What a report takes from a call-path profile. Its memory grows with the number of call paths
//! and with that of threads, but not with their product.

mod code;
mod parallel;
mod sums;
mod threads;

use std::collections::{BTreeMap, BTreeSet};

use perfrig_profile::{Definitions, Error, Profile};
use perfrig_sdk::check::Function;
use perfrig_sdk::profile::Samples;

pub use self::code::Code;
pub use self::parallel::{Efficiency, Parallel};
use self::sums::{Activity, Followed, Sums, node_name};
pub use self::threads::Threads;

const MOST_THREADS: usize = 1024;

/// None if samples have told the two apart.
fn callers_of_throttled(definitions: &Definitions) -> BTreeSet<String> {
    let Definitions { regions, call_paths, locations, .. } = definitions;
    if definitions.added_samples() >= Some(Samples::FEWEST * locations.len() as u64) {
        return BTreeSet::new();
    }
    let throttled = call_paths.iter().filter(|path| regions[path.region].is_throttled());
    let callers = throttled.filter_map(|path| Some(call_paths[path.parent?].region));
    callers
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(|region| regions[region].name.clone())
        .collect()
}

/// One rank's threads together.
pub struct RankTimes {
    pub node: String,
    /// Of useful work, and in MPI between its start and its end.
    pub seconds: [f64; 2],
}

fn rank_times(definitions: &Definitions, sums: &Sums) -> BTreeMap<u32, RankTimes> {
    let mut ranks = BTreeMap::new();
    for (location, [work, mpi, ..]) in definitions.locations.iter().zip(&sums.by_location) {
        let (name, process) = (&definitions.processes[location.process].name, location.process);
        // A rank's other processes are named as in `Process 1 of rank 3`.
        let rank = name.strip_prefix("MPI Rank ").or(name.rsplit_once(" of rank ").map(|it| it.1));
        let Some(rank) = rank.and_then(|rank| rank.parse().ok()) else { continue };
        let new = || RankTimes { node: node_name(definitions, process).into(), seconds: [0.0; 2] };
        let RankTimes { seconds, .. } = ranks.entry(rank).or_insert_with(new);
        *seconds = [seconds[0] + work, seconds[1] + mpi];
    }
    ranks
}

pub struct Calls {
    pub ranks: BTreeMap<u32, RankTimes>,
    /// Whether its times are CPU times.
    pub is_sampled: bool,
    /// `None` for one thread that works.
    pub threads: Option<Threads>,
    /// The time of the thread that has most.
    pub longest_seconds: f64,
    /// The functions whose own time includes that of throttled ones.
    pub callers_of_throttled: BTreeSet<String>,
    /// As in [`perfrig_sdk::check::Evidence::thread_work`].
    pub thread_work: Vec<f64>,
    /// The heaviest.
    pub functions: Vec<Function>,
    /// Or why the profile says nothing of parallel efficiency.
    pub parallel: Result<Parallel, String>,
}

impl Calls {
    /// `run` has the wall time and the number of ranks, where more than the profile is known.
    pub fn read(profile: &Profile, run: Option<(f64, u32)>) -> Result<Self, Error> {
        let (definitions, sums) = (profile.definitions(), Sums::read(profile)?);
        let parallel = Parallel::new(definitions, &sums, run);
        let workers = parallel.as_ref().map_or(&[][..], |parallel| &parallel.places);
        let function = |each: &Followed| each.function(&definitions.regions[each.region], workers);
        let sampled = sums.by_location.iter().filter(|_| definitions.samples().is_some());
        let mut thread_work: Vec<f64> = sampled.map(|sum| sum[Activity::Work as usize]).collect();
        thread_work.sort_by(|a, b| b.total_cmp(a));
        thread_work.truncate(MOST_THREADS);
        Ok(Self {
            thread_work,
            ranks: rank_times(definitions, &sums),
            is_sampled: definitions.samples().is_some(),
            threads: Threads::new(definitions, &sums),
            longest_seconds: sums
                .by_location
                .iter()
                .map(|seconds| seconds.iter().sum())
                .fold(0.0, f64::max),
            callers_of_throttled: callers_of_throttled(definitions),
            functions: sums.followed.iter().map(function).collect(),
            parallel,
        })
    }
}
