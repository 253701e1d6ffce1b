//! The heat map of functions and threads.

use std::collections::BTreeSet;

use perfrig_profile::Definitions;
use serde::Serialize;

use super::sums::{Activity, Sums, location_name, node_name};
use crate::format::{counted, quantity, shortened};
use crate::series::brief;

const MOST_COLUMNS: usize = 1024;
/// As in the account, a thread with a smaller share of the busiest one's work is a helper.
const LEAST_OF_WORKER: f64 = 0.1;

#[derive(Serialize)]
pub struct Threads {
    /// A thread with its program and node, or several that follow one another. Those show their
    /// highest value.
    columns: Vec<[String; 2]>,
    /// Sums of many functions, each with its seconds in each column.
    sums: Vec<(Activity, Vec<f32>)>,
    functions: Vec<(String, Vec<f32>)>,
    is_sampled: bool,
    /// A sentence on the threads that are left out.
    #[serde(skip)]
    pub helpers: Option<String>,
}

/// OpenMP's threads are meant to work, however little they did. So is a rank's first thread, unless
/// it only waits for POSIX threads that do.
fn workers_and_helpers(definitions: &Definitions, sums: &Sums) -> (Vec<usize>, Vec<usize>) {
    let Definitions { locations, processes, .. } = definitions;
    let work = |at: usize| sums.by_location[at][Activity::Work as usize];
    let busiest = (0..locations.len()).map(work).fold(0.0, f64::max);
    let is_busy = |at: usize| work(at) >= LEAST_OF_WORKER * busiest;
    let is_omp = |at: usize| locations[at].name.starts_with("OMP thread");
    let busy = (0..locations.len()).filter(|at| is_busy(*at) && !is_omp(*at));
    let with_workers: BTreeSet<usize> = busy.map(|at| locations[at].process).collect();
    (0..locations.len()).partition(|at| {
        let (thread, name) = (&locations[*at], &processes[locations[*at].process].name);
        let is_rank = name.starts_with("MPI Rank") || name == "Process";
        let is_in_mpi = sums.by_location[*at][Activity::Mpi as usize] > 0.0;
        let leads =
            thread.rank == 0 && is_rank && (is_in_mpi || !with_workers.contains(&thread.process));
        leads || is_omp(*at) || is_busy(*at)
    })
}

fn program_and_node(definitions: &Definitions, sums: &Sums, location: usize) -> String {
    let root = sums.roots[location].map(|region| &definitions.regions[region]);
    let program = root.filter(|root| root.role == "artificial" && root.paradigm == "measurement");
    let node = node_name(definitions, definitions.locations[location].process);
    let node = (definitions.nodes.len() > 1).then(|| format!("on {}", shortened(node, 40)));
    Vec::from_iter(
        program.map(|it| format!("in {}", shortened(&it.name, 40))).into_iter().chain(node),
    )
    .join(" ")
}

impl Threads {
    pub(super) fn new(definitions: &Definitions, sums: &Sums) -> Option<Self> {
        let (workers, helpers) = workers_and_helpers(definitions, sums);
        let width = Some(workers.len()).filter(|count| *count > 1)?.div_ceil(MOST_COLUMNS);
        let name = |location: &usize| shortened(&location_name(definitions, *location), 60);
        let column = |some: &[usize]| match some {
            [first, .., last] => {
                [format!("{} to {}", name(first), name(last)), "the highest".into()]
            }
            _ => [name(&some[0]), program_and_node(definitions, sums, some[0])],
        };
        let least = 0.001 * sums.by_path.iter().sum::<f64>();
        let row = |seconds: &dyn Fn(usize) -> f64| {
            let highest =
                |some: &[usize]| brief(some.iter().map(|at| seconds(*at)).fold(0.0, f64::max));
            let is_notable = workers.iter().map(|at| seconds(*at)).sum::<f64>() > least;
            is_notable.then(|| workers.chunks(width).map(highest).collect())
        };
        let of_activity =
            |activity| Some((activity, row(&|at| sums.by_location[at][activity as usize])?));
        let functions = sums.followed.iter().filter_map(|it| {
            Some((shortened(&definitions.regions[it.region].name, 400), row(&|at| it.seconds[at])?))
        });
        let work = helpers
            .iter()
            .fold(0.0, |sum, at| sum + sums.by_location[*at][Activity::Work as usize]);
        Some(Self {
            columns: workers.chunks(width).map(column).collect(),
            sums: [Activity::Work, Activity::Mpi, Activity::Waiting].into_iter().filter_map(of_activity).collect(),
            functions: functions.collect(),
            is_sampled: definitions.samples().is_some(),
            helpers: (!helpers.is_empty()).then(|| {
                format!(
                    "Left out: {}, with {} of work in all. A helper has under a tenth of the busiest thread's work.",
                    counted(helpers.len(), "helper thread"),
                    quantity(work, "s")
                )
            }),
        })
    }
}
