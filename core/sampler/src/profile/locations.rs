//! The processes and threads of a rank's profile, and the call paths that have time in them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use perfrig_runtime::{Cell, Numbered, RankProfile, RankThread};

use super::paths::{Paths, THREADS};
use crate::gather::{Ledger, Process, Thread};

struct Builder<'a> {
    from: &'a Paths,
    /// For a parallel region as its workers see it, the path by which their master came there.
    grafts: HashMap<u32, u32>,
    used: Numbered<(Option<u32>, u32)>,
    known: HashMap<u32, u32>,
}

/// A worker's stack does not tell who started the team, so only a region with one caller is joined.
fn grafts(from: &Paths) -> HashMap<u32, u32> {
    let paths = &from.paths.list;
    let outward =
        |path: u32| std::iter::successors(paths[path as usize].0, |it| paths[*it as usize].0);
    let (mut workers, mut masters) = (Vec::new(), HashMap::<_, Vec<u32>>::new());
    for (path, (parent, region)) in (0..).zip(paths) {
        let Some(parent) = parent.filter(|_| from.region_at(path).role == "parallel") else {
            continue;
        };
        let key = (outward(path).last(), *region);
        match from.region_at(parent).name == THREADS {
            true => workers.push((path, key)),
            false => masters.entry(key).or_default().push(path),
        }
    }
    let is_nested = |path: u32| outward(path).any(|it| from.region_at(it).role == "parallel");
    let graft = |(worker, key)| match masters.get(&key)?[..] {
        [only] if !is_nested(only) => Some((worker, only)),
        _ => None,
    };
    workers.into_iter().filter_map(graft).collect()
}

impl Builder<'_> {
    fn path(&mut self, path: u32) -> u32 {
        let path = self.grafts.get(&path).copied().unwrap_or(path);
        if let Some(known) = self.known.get(&path) {
            return *known;
        }
        let (parent, region) = self.from.paths.list[path as usize];
        let parent = parent.map(|it| self.path(it));
        let number = self.used.number(&(parent, region));
        self.known.insert(path, number);
        number
    }

    fn cells(&mut self, thread: &Thread) -> Vec<Cell> {
        let mut waiting: BTreeMap<u32, u64> = BTreeMap::new();
        for (node, time) in BTreeMap::from_iter(&thread.nanoseconds) {
            *waiting.entry(self.path(self.from.places[*node as usize].path)).or_default() += time;
        }
        let mut cells = Vec::new();
        while let Some((path, time)) = waiting.pop_last() {
            if let Some(parent) = self.used.list[path as usize].0 {
                *waiting.entry(parent).or_default() += time;
            }
            cells.push(Cell { path, seconds: time as f64 / 1e9, ..Cell::default() });
        }
        cells
    }

    fn threads(&mut self, process: &Process, like: &RankThread) -> Vec<RankThread> {
        let from = self.from;
        let is_worker = |thread: &Thread| {
            thread.nanoseconds.keys().any(|it| from.places[*it as usize].is_worker)
        };
        let mut others: Vec<_> =
            process.threads[1..].iter().map(|it| (!is_worker(it), it)).collect();
        others.sort_by_key(|(is_plain, thread)| (*is_plain, thread.birth));
        let workers = others.iter().filter(|it| !it.0).count();
        let name = |position: usize| match position {
            0 => "Master thread".into(),
            _ if position <= workers => format!("OMP thread {position}"),
            _ => format!("Pthread thread {}", position - workers),
        };
        let ordered = [&process.threads[0]].into_iter().chain(others.into_iter().map(|it| it.1));
        ordered
            .enumerate()
            .map(|(at, it)| RankThread { name: name(at), cells: self.cells(it), ..like.clone() })
            .collect()
    }
}

pub fn lay_out(ledger: &Ledger, from: &Paths) -> RankProfile {
    let mut builder =
        Builder { from, grafts: grafts(from), used: Numbered::default(), known: HashMap::new() };
    let mut processes: Vec<&Process> = ledger.processes.values().collect();
    // The first stands for the rank, and so must not be the shell script that started the program.
    processes.sort_by_key(|it| (!it.uses_mpi, it.mpi, Reverse(it.nanoseconds)));
    let mut ranks: Vec<_> = processes.iter().filter_map(|it| it.mpi).collect();
    ranks.dedup();
    let has_launcher = ranks.len() > 1;
    let mut threads = Vec::new();
    for (number, process) in (0..).zip(&processes) {
        let mpi = process.mpi.filter(|_| has_launcher);
        let kind = if process.is_fork { "Forked process" } else { "Process" };
        let process_name = mpi.map(|(rank, _)| format!("MPI Rank {rank}"));
        let process_name = process_name.or((number > 0).then(|| format!("{kind} {number}")));
        threads.extend(builder.threads(
            process,
            &RankThread { process: number, process_name, mpi, ..RankThread::default() },
        ));
    }
    if processes.is_empty() {
        threads.push(RankThread { name: "Master thread".into(), ..RankThread::default() });
    }
    if !ledger.others.nanoseconds.is_empty() {
        threads.push(RankThread {
            name: "All threads".into(),
            process: processes.len() as u32,
            process_name: Some("Other processes".into()),
            cells: builder.cells(&ledger.others),
            ..RankThread::default()
        });
    }
    let mut profile = RankProfile {
        regions: from.regions.list.clone(),
        paths: builder.used.list,
        ..RankProfile::default()
    };
    profile.details.threads = threads;
    profile
}
