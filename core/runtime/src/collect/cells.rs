//! Adds up the nodes' values for each thread and call path.

use std::collections::{BTreeMap, HashMap};

use super::places::Places;
use super::processes::{Life, Processes};
use crate::layout::{Node, kind};
use crate::memory::Records;
use crate::rank::{CallPath, Cell, Details, PathCount, RankThread, Visit};

/// Further processes share one thread, or a script's thousands would make the profile huge.
const DISTINCT_PROCESSES: usize = 64;

/// What a detailed run adds, by the id of the thread's node.
pub struct Extras {
    pub visits: BTreeMap<u64, Vec<Visit>>,
    pub counts: BTreeMap<u64, Vec<PathCount>>,
}

/// By path.
type Cells = BTreeMap<u32, Cell>;

fn join(cells: &mut Cells, new: Cell) {
    let cell = cells.entry(new.path).or_insert(Cell { path: new.path, ..Cell::default() });
    if new.max_seconds > 0.0 {
        let has_min = cell.max_seconds > 0.0;
        cell.min_seconds =
            if has_min { cell.min_seconds.min(new.min_seconds) } else { new.min_seconds };
        cell.max_seconds = cell.max_seconds.max(new.max_seconds);
    }
    cell.visits = cell.visits.saturating_add(new.visits);
    cell.seconds += new.seconds;
    cell.bytes_out = cell.bytes_out.saturating_add(new.bytes_out);
    cell.bytes_in = cell.bytes_in.saturating_add(new.bytes_in);
}

/// A visit that was left open ends at `end`.
fn timed(node: &Node, end: u64, tick: f64, mut cell: Cell) -> Cell {
    let start = node.start.get();
    let open = (start != 0).then(|| end.saturating_sub(start));
    cell.seconds = tick * node.total.get().saturating_add(open.unwrap_or(0)) as f64;
    // A forked child's time in its parent's calls is no whole visit.
    if cell.visits > 0 {
        let max = node.max.get().max(open.unwrap_or(0));
        cell.min_seconds = tick * node.min.get().min(open.unwrap_or(u64::MAX)).min(max) as f64;
        cell.max_seconds = tick * max as f64;
    }
    if node.kind.get() == kind::NAMED {
        (cell.bytes_out, cell.bytes_in) = (node.first.get(), node.second.get());
    }
    cell
}

/// Gives each path at least its callees' time. A worker has no other in the paths to its region.
fn with_callers(mut cells: Cells, paths: &[CallPath]) -> Vec<Cell> {
    let (mut done, mut inner) = (Vec::with_capacity(cells.len()), HashMap::new());
    while let Some((path, mut cell)) = cells.pop_last() {
        cell.seconds = cell.seconds.max(inner.remove(&path).unwrap_or(0.0));
        if let Some(parent) = paths[path as usize].0 {
            *inner.entry(parent).or_default() += cell.seconds;
            cells.entry(parent).or_insert(Cell { path: parent, ..Cell::default() });
        }
        done.push(cell);
    }
    done
}

pub fn gather(
    records: &Records,
    ids: &[u64],
    (places, processes): (&Places, &Processes),
    extras: Extras,
    tick: f64,
    details: &mut Details,
) -> Vec<RankThread> {
    let mut by_thread: BTreeMap<u64, Cells> = BTreeMap::new();
    for (node, place) in ids.iter().filter_map(|id| records.node(*id).zip(places.of(*id))) {
        let Some((path, has_time)) = place.own else { continue };
        let cell = Cell { path, visits: node.visits.get(), ..Cell::default() };
        let cell =
            match processes.0.get(&node.origin.get()).filter(|_| node.kind.get() == kind::THREAD) {
                Some(life) => {
                    let end = Some(node.max.get()).filter(|time| *time != 0).unwrap_or(life.end);
                    let seconds = tick * end.saturating_sub(life.start) as f64;
                    Cell {
                        visits: (!life.is_fork).into(),
                        seconds,
                        min_seconds: seconds,
                        max_seconds: seconds,
                        ..cell
                    }
                }
                None if has_time => timed(node, place.end, tick, cell),
                None => cell,
            };
        join(by_thread.entry(place.thread).or_default(), cell);
    }

    let mut by_process: BTreeMap<u64, Vec<(&Node, Cells)>> = BTreeMap::new();
    for (node, cells) in
        by_thread.into_iter().filter_map(|(id, cells)| Some((records.node(id)?, cells)))
    {
        by_process.entry(node.origin.get()).or_default().push((node, cells));
    }
    let has_visits = |(_, cells): &(&Node, Cells)| cells.values().any(|cell| cell.visits > 0);
    let shown = by_process.into_iter().filter(|(_, threads)| threads.iter().any(has_visits));
    let mut shown: Vec<_> =
        shown.filter_map(|(id, threads)| Some((processes.0.get(&id)?, threads))).collect();
    shown.sort_by_key(|(life, _)| (life.mpi.is_none(), life.mpi));
    details.incomplete.extend(shown.iter().filter_map(|(life, _)| life.missing_if_shown.clone()));
    lay_out(shown, extras, &places.paths.list)
}

fn lay_out(
    processes: Vec<(&Life, Vec<(&Node, Cells)>)>,
    mut extras: Extras,
    paths: &[CallPath],
) -> Vec<RankThread> {
    let (mut laid_out, mut rest) = (Vec::new(), Cells::new());
    let mpi_processes = processes.iter().filter(|(life, _)| life.mpi.is_some()).count();
    let distinct = mpi_processes + DISTINCT_PROCESSES;
    for (number, (life, mut threads)) in processes.into_iter().enumerate() {
        if number >= distinct {
            let cells = threads.into_iter().flat_map(|(_, cells)| with_callers(cells, paths));
            cells.for_each(|cell| join(&mut rest, cell));
            continue;
        }
        threads
            .sort_by_key(|(node, _)| (node.first.get() == 0, node.address.get().wrapping_sub(1)));
        let kind = if life.is_fork { "Forked process" } else { "Process" };
        let process_name = match life.mpi {
            Some((rank, _)) if mpi_processes > 1 => Some(format!("MPI Rank {rank}")),
            _ => (number > 0).then(|| format!("{kind} {number}")),
        };
        let mut pthreads = 1..;
        for (node, cells) in threads {
            let name = match node.address.get() {
                _ if node.first.get() != 0 => "Master thread".into(),
                0 => format!("Pthread thread {}", pthreads.next().unwrap_or(0)),
                number => format!("OMP thread {}", number - 1),
            };
            let (process_name, cells) = (process_name.clone(), with_callers(cells, paths));
            laid_out.push(RankThread {
                name,
                process: number as u32,
                process_name,
                mpi: life.mpi,
                cells,
                visits: extras.visits.remove(&node.id.get().into()).unwrap_or_default(),
                counts: extras.counts.remove(&node.id.get().into()).unwrap_or_default(),
            });
        }
    }
    if !rest.is_empty() {
        laid_out.push(RankThread {
            name: "All threads".into(),
            process: distinct as u32,
            process_name: Some("Other processes".into()),
            mpi: None,
            cells: rest.into_values().collect(),
            visits: Vec::new(),
            counts: extras.counts.into_values().flatten().collect(),
        });
    }
    laid_out
}
