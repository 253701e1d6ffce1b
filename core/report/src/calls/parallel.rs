//! The efficiencies of the POP centre of excellence, over all MPI ranks and OpenMP threads.

use std::collections::BTreeSet;

use perfrig_profile::{Definitions, marks};
use perfrig_sdk::check::{Team, Worker};
use serde::Serialize;

use super::sums::{Activity, Sums, location_name, node_name};

/// With fewer, chance alone would look like an imbalance.
const LEAST_SAMPLES_IN_THREAD: u64 = 100;
/// Samples stand for the time that passed only if some thread was on a CPU for this share of it.
const LEAST_SAMPLED_SHARE: f64 = 0.8;

/// Each is a fraction.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Efficiency {
    /// The threads' mean useful time, over the run time. It is the product of the other two.
    pub parallel: Option<f64>,
    /// Their mean useful time, over the longest.
    pub load_balance: f64,
    /// The longest useful time, over the run time.
    pub communication: Option<f64>,
    pub threads: usize,
    #[serde(skip)]
    pub has_mpi: bool,
}

pub struct Parallel {
    pub efficiency: Efficiency,
    pub team: Team,
    /// The workers' positions among the locations.
    pub(super) places: Vec<usize>,
}

/// The positions of the workers among the locations, and whether they use MPI.
fn find_workers(
    Definitions { locations, .. }: &Definitions,
    sums: &Sums,
    ranks: Option<u32>,
) -> Result<(Vec<usize>, bool), &'static str> {
    let processes = |is_in: &dyn Fn(usize) -> bool| -> BTreeSet<usize> {
        (0..locations.len()).filter(|at| is_in(*at)).map(|at| locations[at].process).collect()
    };
    let time = |at: usize, activity: Activity| sums.by_location[at][activity as usize];
    let is_omp = |at: usize| locations[at].name.starts_with("OMP thread");
    let with_mpi = processes(&|at| time(at, Activity::Mpi) + time(at, Activity::Setup) > 0.0);
    let has_mpi = !with_mpi.is_empty();
    let team = if has_mpi { with_mpi } else { processes(&is_omp) };
    let is_worker = |at: &usize| {
        team.contains(&locations[*at].process) && (locations[*at].rank == 0 || is_omp(*at))
    };
    let (workers, others): (Vec<usize>, Vec<usize>) = (0..locations.len()).partition(is_worker);
    let work = |some: &[usize]| some.iter().map(|at| time(*at, Activity::Work)).sum::<f64>();
    if workers.len() < 2 || work(&workers) <= 0.0 {
        Err("the profile has no team of MPI ranks or OpenMP threads")
    } else if ranks.map_or(!has_mpi && team.len() > 1, |ranks| team.len() != ranks as usize) {
        Err("the profile's processes are not one for each rank")
    } else if work(&others) > 0.1 * work(&workers) {
        Err("much of the time is that of other threads or processes than MPI's and OpenMP's")
    } else {
        Ok((workers, has_mpi))
    }
}

impl Parallel {
    pub(super) fn new(
        definitions: &Definitions,
        sums: &Sums,
        run: Option<(f64, u32)>,
    ) -> Result<Self, String> {
        let Definitions { attributes, locations, .. } = definitions;
        if [marks::INCOMPLETE, marks::COLLAPSED].iter().any(|mark| attributes.contains_key(*mark)) {
            return Err("the profile lacks some call paths".into());
        }
        let (places, has_mpi) = find_workers(definitions, sums, run.map(|(_, cpus)| cpus))?;
        let sampled = definitions.sampled_processes();
        if places.iter().any(|at| sampled.contains(&(locations[*at].process as u32))) {
            return Err("some ranks have wall-clock times, and others only samples".into());
        }
        let (count, samples) = (places.len() as f64, definitions.samples());
        if samples.is_some_and(|total| total < LEAST_SAMPLES_IN_THREAD * places.len() as u64) {
            return Err("there are too few stack samples for each thread".into());
        }
        let missed =
            attributes.get(marks::MISSED_SECONDS).and_then(|text| text.parse::<f64>().ok());
        if missed.is_some_and(|missed| missed > 0.1 * (missed + sums.by_path.iter().sum::<f64>())) {
            return Err("over a tenth of the CPU time has no stack samples".into());
        }

        let worker = |at: &usize| {
            let [useful, mpi, _, waiting] = sums.by_location[*at];
            let mut worker = Worker::default();
            worker.name = location_name(definitions, *at);
            worker.node = node_name(definitions, locations[*at].process).into();
            worker.is_master = locations[*at].rank == 0;
            (worker.useful_seconds, worker.mpi_seconds) = (useful, mpi);
            worker.seconds = useful + mpi + waiting;
            worker
        };
        let mut workers: Vec<Worker> = places.iter().map(worker).collect();
        // MPI's helper threads do not make a rank's only worker a thread among others.
        if workers.iter().all(|worker| worker.is_master) {
            for Worker { name, .. } in &mut workers {
                name.truncate(name.trim_end_matches(", thread 0").len());
            }
        }
        let spread = |values: &mut dyn Iterator<Item = f64>| {
            values
                .fold((0.0, 0.0_f64), |(mean, most), value| (mean + value / count, most.max(value)))
        };
        let (mean, most) = spread(&mut workers.iter().map(|worker| worker.useful_seconds));
        let (_, busiest) = spread(&mut places.iter().map(|at| sums.by_location[*at].iter().sum()));
        let covers_run =
            samples.is_none() || run.is_some_and(|(wall, _)| busiest >= LEAST_SAMPLED_SHARE * wall);
        let runtime =
            covers_run.then(|| spread(&mut workers.iter().map(|worker| worker.seconds)).1);

        let efficiency = Efficiency {
            parallel: runtime.map(|runtime| mean / runtime),
            load_balance: mean / most,
            communication: runtime.map(|runtime| most / runtime),
            threads: workers.len(),
            has_mpi,
        };
        let mut team = Team::default();
        (team.workers, team.load_balance) = (workers, efficiency.load_balance);
        (team.has_mpi, team.is_sampled) = (has_mpi, samples.is_some());
        Ok(Self { efficiency, team, places })
    }
}
