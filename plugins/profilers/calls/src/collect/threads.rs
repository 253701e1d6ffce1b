//! Adds up the nodes' values for each thread and call path.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_profile::Tally;
use perfrig_runtime::layout::{Node, kind};
use perfrig_sdk::profile::{Cost, Profile, Thread, Visit};

use super::positions::Positions;
use super::processes::{Life, Processes};
use crate::memory::Records;

/// Further processes share one thread, or a script's thousands would make the profile huge.
const DISTINCT_PROCESSES: usize = 64;

/// What threads have beside their tallies, by the id of the thread's node.
#[derive(Default)]
pub struct Extras {
    pub visits: BTreeMap<u64, Vec<Visit>>,
    pub counts: BTreeMap<u64, Vec<Cost>>,
    /// The innermost path that has not ended.
    pub open_paths: BTreeMap<u64, u32>,
}

/// A thread's node, and its tallies by path.
type Tallied<'a> = (&'a Node, BTreeMap<u32, Tally>);

/// A visit that was left open ends at `end`.
fn timed(node: &Node, end: u64, tick: f64) -> Tally {
    let start = node.start.get();
    let open = (start != 0).then(|| end.saturating_sub(start));
    let seconds = tick * node.total.get().saturating_add(open.unwrap_or(0)) as f64;
    let mut tally = Tally { visits: node.visits.get(), seconds, ..Tally::default() };
    // A forked child's time in its parent's calls is no whole visit.
    if tally.visits > 0 {
        let max = node.max.get().max(open.unwrap_or(0));
        tally.min_seconds = tick * node.min.get().min(open.unwrap_or(u64::MAX)).min(max) as f64;
        tally.max_seconds = tick * max as f64;
    }
    if node.kind.get() == kind::NAMED {
        (tally.sent, tally.received) = (node.first.get(), node.second.get());
    }
    tally
}

fn whole_thread(root: &Node, life: &Life, tick: f64) -> Tally {
    let end = Some(root.max.get()).filter(|time| *time != 0).unwrap_or(life.end);
    let (visits, seconds) = ((!life.is_fork).into(), tick * end.saturating_sub(life.start) as f64);
    Tally { visits, seconds, min_seconds: seconds, max_seconds: seconds, ..Tally::default() }
}

/// Gives the ids of the processes that are in the profile.
pub fn add(
    records: &Records,
    ids: &[u64],
    positions: &Positions,
    processes: &Processes,
    mut extras: Extras,
    tick: f64,
    profile: &mut Profile,
) -> BTreeSet<u32> {
    let mut by_thread: BTreeMap<u64, BTreeMap<u32, Tally>> = BTreeMap::new();
    for (node, position) in ids.iter().filter_map(|id| records.node(*id).zip(positions.of(*id))) {
        let Some((path, has_time)) = position.own else { continue };
        let life =
            processes.lives.get(&node.origin.get()).filter(|_| node.kind.get() == kind::THREAD);
        if life.is_some() || (has_time && node.start.get() != 0) {
            let innermost = extras.open_paths.entry(position.thread).or_default();
            *innermost = path.max(*innermost);
        }
        let tally = match life {
            Some(life) => whole_thread(node, life, tick),
            None if has_time => timed(node, position.end, tick),
            None => Tally { visits: node.visits.get(), ..Tally::default() },
        };
        by_thread.entry(position.thread).or_default().entry(path).or_default().add(tally);
    }
    let mut by_process: BTreeMap<u64, Vec<Tallied>> = BTreeMap::new();
    for (root, tallies) in
        by_thread.into_iter().filter_map(|(id, tallies)| Some((records.node(id)?, tallies)))
    {
        by_process.entry(root.origin.get()).or_default().push((root, tallies));
    }
    let has_visits = |(_, tallies): &Tallied| tallies.values().any(|tally| tally.visits > 0);
    let shown = by_process.into_iter().filter(|(_, threads)| threads.iter().any(has_visits));
    let mut shown: Vec<_> =
        shown.filter_map(|(id, threads)| Some((processes.lives.get(&id)?, threads))).collect();
    shown.sort_by_key(|(life, _)| (life.mpi.is_none(), life.mpi));
    profile
        .details
        .incomplete
        .extend(shown.iter().filter_map(|(life, _)| life.missing_if_shown.clone()));
    let pids = shown.iter().map(|(life, _)| life.pid).collect();
    lay_out(shown, extras, profile);
    pids
}

fn lay_out(processes: Vec<(&Life, Vec<Tallied>)>, mut extras: Extras, profile: &mut Profile) {
    let mpi_processes = processes.iter().filter(|(life, _)| life.mpi.is_some()).count();
    let (distinct, mut rest) = (mpi_processes + DISTINCT_PROCESSES, Thread::default());
    for (number, (life, mut threads)) in processes.into_iter().enumerate() {
        if number >= distinct {
            threads
                .into_iter()
                .for_each(|(_, tallies)| Tally::add_all(tallies, profile, &mut rest));
            continue;
        }
        threads
            .sort_by_key(|(root, _)| (root.first.get() == 0, root.address.get().wrapping_sub(1)));
        let kind = if life.is_fork { "Forked process" } else { "Process" };
        let mut like = Thread::default();
        (like.pid, like.process, like.mpi, like.is_exact) =
            (life.pid, number as u32, life.mpi, true);
        like.process_name = match life.mpi {
            Some((rank, _)) if mpi_processes > 1 => Some(format!("MPI Rank {rank}")),
            _ => (number > 0).then(|| format!("{kind} {number}")),
        };
        let mut pthreads = 1..;
        for (root, tallies) in threads {
            let (mut thread, id) = (like.clone(), root.id.get().into());
            thread.name = match root.address.get() {
                _ if root.first.get() != 0 => "Master thread".into(),
                0 => format!("Pthread thread {}", pthreads.next().unwrap_or(0)),
                number => format!("OMP thread {}", number - 1),
            };
            thread.tid = root.min.get() as u32;
            thread.open_path = extras.open_paths.remove(&id).filter(|_| !life.has_exited);
            thread.visits = extras.visits.remove(&id).unwrap_or_default();
            thread.costs = extras.counts.remove(&id).unwrap_or_default();
            Tally::add_all(tallies, profile, &mut thread);
            profile.threads.push(thread);
        }
    }
    if !rest.costs.is_empty() {
        (rest.name, rest.process_name) = ("All threads".into(), Some("Other processes".into()));
        (rest.process, rest.is_exact) = (distinct as u32, true);
        rest.costs.extend(extras.counts.into_values().flatten());
        profile.threads.push(rest);
    }
}
