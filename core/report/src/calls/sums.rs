//! A profile's own times, added up by call path, by thread and by function.

use perfrig_profile::{Definitions, Error, Metric, Profile, Region, Scope, Value, Values};
use perfrig_sdk::check::Function;
use serde::Serialize;

/// How many functions are followed through each thread.
const FOLLOWED: usize = 10;

/// What a call path's own time is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Work,
    Mpi,
    /// Starting and ending MPI, which the efficiencies leave out.
    Setup,
    /// In the OpenMP library, or waiting for another thread.
    Waiting,
}

impl Activity {
    pub fn of(name: &str, paradigm: &str, role: &str) -> Self {
        const WAITS: [&str; 5] = ["barrier", "wait", "wrapper", "flush", "runtime"];
        let waits = WAITS.iter().any(|word| role.contains(word) || name.ends_with(word))
            || ["critical", "ordered"].contains(&role)
            || name.contains(" barrier");
        match paradigm {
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

    fn of_region(region: &Region) -> Self {
        Self::of(&region.name, &region.paradigm, &region.role)
    }

    /// What MPI calls is MPI's.
    pub fn within(self, caller: Option<Self>) -> Self {
        caller.filter(|outer| matches!(outer, Self::Mpi | Self::Setup)).unwrap_or(self)
    }

    /// For each call path.
    fn all(Definitions { regions, call_paths, .. }: &Definitions) -> Vec<Self> {
        let of_regions: Vec<Self> = regions.iter().map(Self::of_region).collect();
        let mut all: Vec<Self> = Vec::with_capacity(call_paths.len());
        for path in call_paths {
            all.push(of_regions[path.region].within(path.parent.map(|parent| all[parent])));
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
pub struct Followed {
    pub region: usize,
    pub activity: Activity,
    pub seconds: Vec<f64>,
}

impl Followed {
    /// `workers` are positions among the locations.
    pub fn function(&self, region: &Region, workers: &[usize]) -> Function {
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
pub struct Sums {
    /// By location: the region at the root of its heaviest call path, which is mostly its program.
    pub roots: Vec<Option<usize>>,
    pub by_path: Vec<f64>,
    /// Indexed by [`Activity`].
    pub by_location: Vec<[f64; 4]>,
    /// By falling time.
    pub followed: Vec<Followed>,
}

impl Sums {
    pub fn read(profile: &Profile) -> Result<Self, Error> {
        let definitions = profile.definitions();
        let Definitions { regions, call_paths, locations, .. } = definitions;
        let (activities, mut cells) = (Activity::all(definitions), vec![0.0; locations.len()]);
        let mut time = profile.spent(Metric::TIME, Scope::Exclusive)?;
        let (mut by_path, mut by_location) = (Vec::new(), vec![[0.0; 4]; locations.len()]);
        let mut by_region = vec![0.0; regions.len()];
        let (mut heaviest, mut root) = (vec![(0.0, None); locations.len()], None);
        for (id, path) in call_paths.iter().enumerate() {
            row(&mut time, id, &mut cells)?;
            root = path.parent.map_or(Some(path.region), |_| root);
            for (most, seconds) in
                heaviest.iter_mut().zip(&cells).filter(|(most, it)| **it > most.0)
            {
                *most = (*seconds, root);
            }
            for (sums, seconds) in by_location.iter_mut().zip(&cells) {
                sums[activities[id] as usize] += seconds;
            }
            by_path.push(cells.iter().sum());
            by_region[path.region] += by_path[id];
        }

        let roots = heaviest.into_iter().map(|(_, root)| root).collect();

        let least = 0.005 * by_path.iter().sum::<f64>();
        let has_samples = profile.definitions().added_samples().is_some();
        let mut heaviest: Vec<usize> = (0..regions.len())
            .filter(|at| by_region[*at] > least && (has_samples || !regions[*at].is_throttled()))
            .collect();
        heaviest.sort_by(|a, b| by_region[*b].total_cmp(&by_region[*a]));
        let follow = |region: &usize| Followed {
            region: *region,
            activity: Activity::of_region(&regions[*region]),
            seconds: vec![0.0; locations.len()],
        };
        let mut followed: Vec<_> = heaviest.iter().take(FOLLOWED).map(follow).collect();
        for (id, path) in call_paths.iter().enumerate().filter(|(id, _)| by_path[*id] > 0.0) {
            if let Some(own) = followed.iter_mut().find(|each| each.region == path.region) {
                row(&mut time, id, &mut cells)?;
                own.seconds.iter_mut().zip(&cells).for_each(|(sum, seconds)| *sum += seconds);
            }
        }
        Ok(Self { roots, by_path, by_location, followed })
    }
}

pub fn node_name(Definitions { nodes, processes, .. }: &Definitions, process: usize) -> &str {
    let name = nodes.get(processes[process].node).map_or("", |node| &node.name);
    name.strip_prefix("node ").unwrap_or(name)
}

/// As in `rank 3`, `thread 1` or `rank 3, thread 1`.
pub fn location_name(definitions: &Definitions, location: usize) -> String {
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
