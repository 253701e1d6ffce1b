//! What a report takes from a call-path profile. Its memory grows with the number of call paths
//! and with that of threads, but not with their product.

mod parallel;
mod threads;
mod tree;

use std::collections::BTreeSet;

use perfrig_profile::{Definitions, Error, Metric, Profile, Region, Scope, Value, Values};
use perfrig_sdk::check::Function;
use perfrig_sdk::profile::Samples;
use serde::Serialize;

pub use self::parallel::{Efficiency, Parallel};
use self::threads::Threads;
use self::tree::Tree;

/// How many functions are followed through each thread.
const FOLLOWED: usize = 10;

/// What a call path's own time is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Activity {
    Work,
    Mpi,
    /// Starting and ending MPI, which the efficiencies leave out.
    Setup,
    /// In the OpenMP library, or waiting for another thread.
    Waiting,
}

impl Activity {
    fn of(region: &Region) -> Self {
        const WAITS: [&str; 5] = ["barrier", "wait", "wrapper", "flush", "runtime"];
        let (name, role) = (region.name.as_str(), region.role.as_str());
        let waits = WAITS.iter().any(|it| role.contains(it) || name.ends_with(it))
            || ["critical", "ordered"].contains(&role)
            || name.contains(" barrier");
        match region.paradigm.as_str() {
            _ if ["MPI_Init", "MPI_Init_thread", "MPI_Finalize"].contains(&name) => Self::Setup,
            // Older versions of Score-P put the whole program under this one.
            "mpi" if name != "PARALLEL" => Self::Mpi,
            "pthread" if name.starts_with("pthread_") => Self::Waiting,
            "openmp" if waits => Self::Waiting,
            // Old files have no paradigms.
            "" | "unknown" if name.starts_with("MPI_") => Self::Mpi,
            "" | "unknown" if name.starts_with("!$omp") && waits => Self::Waiting,
            _ => Self::Work,
        }
    }

    /// For each call path. What MPI calls is MPI's.
    fn all(Definitions { regions, call_paths, .. }: &Definitions) -> Vec<Self> {
        let of_regions: Vec<Self> = regions.iter().map(Self::of).collect();
        let mut all: Vec<Self> = Vec::with_capacity(call_paths.len());
        for path in call_paths {
            let outer =
                path.parent.map(|it| all[it]).filter(|it| matches!(it, Self::Mpi | Self::Setup));
            all.push(outer.unwrap_or(of_regions[path.region]));
        }
        all
    }
}

/// A call path's value in each location. Rounding leaves crumbs below 0, which are dropped.
fn row(values: &mut Values, path: usize, into: &mut [f64]) -> Result<(), Error> {
    let row = values.row(path)?;
    for (location, cell) in into.iter_mut().enumerate() {
        *cell = match row.get(location) {
            Value::Real(value) if value.is_finite() => value.max(0.0),
            Value::Integer(value) => value.max(0) as f64,
            _ => 0.0,
        };
    }
    Ok(())
}

/// A region's own time in each location.
struct Followed {
    region: usize,
    activity: Activity,
    seconds: Vec<f64>,
}

impl Followed {
    /// `workers` are positions among the locations.
    fn function(&self, region: &Region, workers: &[usize]) -> Function {
        let mut function = Function::default();
        (function.name, function.line) = (region.name.clone(), region.first_line);
        function.file = Some(region.file.clone()).filter(|file| !file.is_empty());
        function.is_useful = self.activity == Activity::Work;
        function.is_mpi = self.activity == Activity::Mpi;
        function.seconds = self.seconds.iter().sum();
        function.worker_seconds = workers.iter().map(|at| self.seconds[*at]).collect();
        function
    }
}

/// Own times, added up in three ways.
struct Sums {
    activities: Vec<Activity>,
    by_path: Vec<f64>,
    /// Indexed by [`Activity`].
    by_location: Vec<[f64; 4]>,
    /// By falling time.
    followed: Vec<Followed>,
}

impl Sums {
    fn read(profile: &Profile) -> Result<Self, Error> {
        let definitions = profile.definitions();
        let Definitions { regions, call_paths, locations, .. } = definitions;
        let (activities, mut cells) = (Activity::all(definitions), vec![0.0; locations.len()]);
        let mut time = profile.spent(Metric::TIME, Scope::Exclusive)?;
        let (mut by_path, mut by_location) = (Vec::new(), vec![[0.0; 4]; locations.len()]);
        let mut by_region = vec![0.0; regions.len()];
        for (id, path) in call_paths.iter().enumerate() {
            row(&mut time, id, &mut cells)?;
            for (sums, seconds) in by_location.iter_mut().zip(&cells) {
                sums[activities[id] as usize] += seconds;
            }
            by_path.push(cells.iter().sum());
            by_region[path.region] += by_path[id];
        }

        let least = 0.005 * by_path.iter().sum::<f64>();
        let mut heaviest: Vec<usize> = (0..regions.len())
            .filter(|at| by_region[*at] > least && !regions[*at].is_throttled())
            .collect();
        heaviest.sort_by(|a, b| by_region[*b].total_cmp(&by_region[*a]));
        let follow = |region: &usize| Followed {
            region: *region,
            activity: Activity::of(&regions[*region]),
            seconds: vec![0.0; locations.len()],
        };
        let mut followed: Vec<_> = heaviest.iter().take(FOLLOWED).map(follow).collect();
        for (id, path) in call_paths.iter().enumerate().filter(|(id, _)| by_path[*id] > 0.0) {
            if let Some(it) = followed.iter_mut().find(|it| it.region == path.region) {
                row(&mut time, id, &mut cells)?;
                it.seconds.iter_mut().zip(&cells).for_each(|(sum, seconds)| *sum += seconds);
            }
        }
        Ok(Self { activities, by_path, by_location, followed })
    }
}

/// As in `rank 3`, `thread 1` or `rank 3, thread 1`.
fn location_name(definitions: &Definitions, location: usize) -> String {
    let Definitions { processes, locations, .. } = definitions;
    let (thread, process) = (&locations[location], &processes[locations[location].process]);
    let own = match process.name.strip_prefix("MPI Rank ") {
        Some(rank) => format!("rank {rank}"),
        None => process.name.to_lowercase(),
    };
    match (processes.len(), locations.len()) {
        (1, _) => format!("thread {}", thread.rank),
        (processes, locations) if processes == locations => own,
        _ => format!("{own}, thread {}", thread.rank),
    }
}

/// None if samples have told the two apart.
fn callers_of_throttled(definitions: &Definitions) -> BTreeSet<String> {
    let Definitions { regions, call_paths, locations, .. } = definitions;
    if definitions.added_samples() >= Some(Samples::FEWEST * locations.len() as u64) {
        return BTreeSet::new();
    }
    let throttled = call_paths.iter().filter(|it| regions[it.region].is_throttled());
    let callers = throttled.filter_map(|it| Some(call_paths[it.parent?].region));
    callers.collect::<BTreeSet<_>>().into_iter().map(|it| regions[it].name.clone()).collect()
}

#[derive(Serialize)]
pub struct Calls {
    pub tree: Tree,
    /// `None` for one thread.
    pub threads: Option<Threads>,
    /// The time of the thread that has most.
    #[serde(skip)]
    pub longest_seconds: f64,
    /// The functions whose own time includes that of throttled ones.
    #[serde(skip)]
    pub callers_of_throttled: BTreeSet<String>,
    /// The heaviest.
    #[serde(skip)]
    pub functions: Vec<Function>,
    /// Or why the profile says nothing of parallel efficiency.
    #[serde(skip)]
    pub parallel: Result<Parallel, String>,
}

impl Calls {
    /// `run` has the wall time and the number of ranks, where more than the profile is known.
    pub fn read(profile: &Profile, run: Option<(f64, u32)>) -> Result<Self, Error> {
        let (definitions, sums) = (profile.definitions(), Sums::read(profile)?);
        let parallel = Parallel::new(definitions, &sums, run);
        let workers = parallel.as_ref().map_or(&[][..], |parallel| &parallel.places);
        let function = |each: &Followed| each.function(&definitions.regions[each.region], workers);
        Ok(Self {
            tree: Tree::read(profile, &sums)?,
            threads: Threads::new(definitions, &sums),
            longest_seconds: sums.by_location.iter().map(|it| it.iter().sum()).fold(0.0, f64::max),
            callers_of_throttled: callers_of_throttled(definitions),
            functions: sums.followed.iter().map(function).collect(),
            parallel,
        })
    }
}
