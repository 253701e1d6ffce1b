//! The processes and threads of a rank's profile, and the call paths that have time in them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use perfrig_profile::marks::THREADS;
use perfrig_sdk::account::Activity;
use perfrig_sdk::profile::{self, Metric, Profile, Resource};
use perfrig_symbols::Lines;

use super::names::Codes;
use super::paths::Paths;
use super::places::refined;
use crate::gather::{Process, Stacks, Thread};

pub struct Builder<'a> {
    pub stacks: &'a Stacks,
    pub codes: &'a Codes<'a>,
    pub from: &'a Paths,
    /// For a parallel region as its workers see it, the path by which their master came there.
    grafts: HashMap<u32, u32>,
    /// For a parallel region's path, the node that has started it, if only one has.
    starters: HashMap<u32, Option<u32>>,
    pub profile: Profile,
    /// By node.
    known: HashMap<u32, u32>,
}

/// A worker's stack does not tell who started the team, so only a region with one caller is joined.
fn grafts(tree: &Profile) -> HashMap<u32, u32> {
    let is_parallel = |path: &u32| tree.frame_of(*path).role == "parallel";
    let (mut workers, mut masters) = (Vec::new(), HashMap::<_, Vec<u32>>::new());
    for (number, path) in tree.paths.iter().filter(|(number, _)| is_parallel(number)) {
        let key = (tree.stack(number).last(), path.frame);
        match path.caller.is_some_and(|caller| tree.frame_of(caller).name == THREADS) {
            true => workers.push((number, key)),
            false => masters.entry(key).or_default().push(number),
        }
    }
    let graft = |(worker, key)| match masters.get(&key)?[..] {
        [only] if !tree.stack(only).skip(1).any(|outer| is_parallel(&outer)) => {
            Some((worker, only))
        }
        _ => None,
    };
    workers.into_iter().filter_map(graft).collect()
}

fn starters(stacks: &Stacks, from: &Paths) -> HashMap<u32, Option<u32>> {
    let mut starters = HashMap::new();
    for (number, node) in stacks.tree.iter().filter(|(_, node)| node.instruction.is_some()) {
        let path = from.positions[number as usize].path;
        if from.tree.frame_of(path).role == "parallel" {
            let mut outward =
                std::iter::successors(node.parent, |inner| stacks.tree[*inner].parent);
            let is_callers = |node: &u32| {
                from.positions[*node as usize].is_own && from.positions[*node as usize].path != path
            };
            let starter = outward.find(is_callers);
            starters.entry(path).or_insert(starter).take_if(|known| Some(*known) != starter);
        }
    }
    starters
}

/// `None` where the innermost frame says all.
fn resource_kind(activity: Activity) -> Option<&'static str> {
    use Activity::*;
    Some(match activity {
        Lock | FileLock => "lock",
        Condition => "condition",
        Barrier => "barrier",
        Sleep => "sleep",
        Signal | Stopped => "signal",
        FileRead | FileWrite | FileSync | FileMetadata => "file",
        PipeRead | PipeWrite => "pipe",
        Socket => "socket",
        Terminal => "terminal",
        Poll => "input",
        Child => "child",
        Join => "thread",
        Paging => "memory",
        _ => return None,
    })
}

impl Builder<'_> {
    /// The node's call path, with the lines and the inlined functions.
    pub fn path(&mut self, node: u32) -> u32 {
        if let Some(known) = self.known.get(&node) {
            return *known;
        }
        let (nodes, tree) = (&self.stacks.tree, &self.from.tree);
        // Of the frames that stand for one function, the innermost says where the thread was.
        let mut lines: HashMap<u32, &Lines> = HashMap::new();
        // A worker's stack goes on in its master's.
        let outer = |inner: &u32| {
            let (parent, path) = (nodes[*inner].parent?, self.from.positions[*inner as usize].path);
            let leaves_path = self.from.positions[parent as usize].path != path;
            let master = self.grafts.get(&path).filter(|_| leaves_path);
            Some(master.and_then(|master| *self.starters.get(master)?).unwrap_or(parent))
        };
        for number in std::iter::successors(Some(node), outer) {
            let (node, position) = (nodes[number], self.from.positions[number as usize]);
            let found = node.instruction.and_then(|at| self.codes.lines.get(&(node.frame, at)));
            if let Some(found) = found.filter(|_| position.is_own) {
                lines.entry(position.path).or_insert(found);
            }
        }
        let caller = |path: &u32| tree.paths[*self.grafts.get(path).unwrap_or(path)].caller;
        let stack: Vec<u32> =
            std::iter::successors(Some(self.from.positions[node as usize].path), caller).collect();
        let unknown = Lines::default();
        let path = stack.into_iter().rfold(None, |caller, path| {
            Some(lines.get(&path).unwrap_or(&&unknown).enter(
                &mut self.profile,
                caller,
                tree.frame_of(path),
            ))
        });
        *self.known.entry(node).or_insert(path.unwrap_or_default())
    }

    fn add_thread(&mut self, name: String, times: &Thread, like: &profile::Thread) {
        let mut by_path: BTreeMap<u32, u64> = BTreeMap::new();
        for (node, time) in
            BTreeMap::from_iter(times.nanoseconds.iter().filter(|(_, time)| **time > 0))
        {
            *by_path.entry(self.path(*node)).or_default() += time;
        }
        let mut thread = like.clone();
        (thread.name, thread.tid, thread.waiting_for_cpu) =
            (name, times.tid, times.waiting_for_cpu);
        by_path.into_iter().for_each(|(path, time)| thread.add(path, 0, time as f64 / 1e9));
        let mut waits = Vec::from_iter(times.waits.iter().filter(|(_, time)| **time > 0));
        waits.sort_by_key(|(wait, _)| (wait.node, wait.activity, wait.object));
        for (wait, time) in waits {
            let (mut path, name) =
                (self.path(wait.node), &self.codes.objects[wait.object as usize]);
            if let Some(kind) = resource_kind(refined(&self.profile, path, wait.activity)) {
                path = self.profile.with_resource(path, &Resource::new(kind, name));
            }
            let metric = Metric::amount(Metric::WAIT_TIME, "Time blocked", "sec");
            thread.add(path, self.profile.metrics.number(&metric), *time as f64 / 1e9);
        }
        self.profile.threads.push(thread);
    }

    fn add_process(&mut self, process: &Process, like: &profile::Thread) {
        let positions = &self.from.positions;
        let is_worker = |thread: &&Thread| {
            let mut nodes =
                thread.nanoseconds.keys().chain(thread.waits.keys().map(|wait| &wait.node));
            nodes.any(|node| positions[*node as usize].is_worker)
        };
        let mut others: Vec<_> = process.threads[1..].iter().collect();
        others.sort_by_key(|thread| thread.birth);
        let (workers, plain): (Vec<_>, Vec<_>) = others.into_iter().partition(is_worker);
        self.add_thread("Master thread".into(), &process.threads[0], like);
        for (kind, threads) in [("OMP", workers), ("Pthread", plain)] {
            for (number, thread) in (1..).zip(threads) {
                self.add_thread(format!("{kind} thread {number}"), thread, like);
            }
        }
    }
}

pub fn lay_out<'a>(stacks: &'a Stacks, codes: &'a Codes, from: &'a Paths) -> Builder<'a> {
    let (profile, known) = Default::default();
    let (grafts, starters) = (grafts(&from.tree), starters(stacks, from));
    let mut builder = Builder { stacks, codes, from, grafts, starters, profile, known };
    builder.profile.metrics.number(&Metric::time());
    let mut processes: Vec<&Process> = stacks.times.processes.values().collect();
    // The first stands for the rank, and so must not be the shell script that started the program.
    processes.sort_by_key(|process| (!process.uses_mpi, process.mpi, Reverse(process.nanoseconds)));
    let mut ranks: Vec<_> = processes.iter().filter_map(|process| process.mpi).collect();
    ranks.dedup();
    let has_launcher = ranks.len() > 1;

    let mut like = profile::Thread::default();
    for (number, process) in (0..).zip(&processes) {
        (like.process, like.pid) = (number, process.threads[0].tid);
        like.mpi = process.mpi.filter(|_| has_launcher);
        let kind = if process.is_fork { "Forked process" } else { "Process" };
        let as_rank = like.mpi.map(|(rank, _)| format!("MPI Rank {rank}"));
        like.process_name = as_rank.or((number > 0).then(|| format!("{kind} {number}")));
        builder.add_process(process, &like);
    }
    if processes.is_empty() {
        builder.add_process(&Process::default(), &like);
    }
    if !stacks.times.others.nanoseconds.is_empty() || !stacks.times.others.waits.is_empty() {
        (like.process, like.pid, like.mpi) = (processes.len() as u32, 0, None);
        like.process_name = Some("Other processes".into());
        builder.add_thread("All threads".into(), &stacks.times.others, &like);
    }
    builder
}
