//! The living processes of the program.
//!
//! The kernel adds a process's account to its parent's when the parent waits for it. So the
//! living processes, plus what perfrig itself has waited for, hold the account of the whole tree,
//! even of children that were never seen.

use std::collections::{BTreeSet, HashSet};

use perfrig_machine::{cpus, process};
use perfrig_sdk::{Program, Usage};

use crate::demand::Demand;
use crate::forks::{Forks, Living};
use crate::process::{Amounts, Process};

/// How many processes keep their two files open, within the usual limit of 1024 descriptors.
const KEPT_OPEN: usize = 128;

/// What the tree holds at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Levels {
    pub virtual_kib: u64,
    pub threads: u64,
    pub processes: u64,
    pub cpus_allowed: u64,
}

pub struct Tree {
    program: Program,
    /// Ancestors come first. Read in that order, a child that is waited for meanwhile is
    /// missed once; in the other it would be counted twice.
    pub processes: Vec<Process>,
    /// What was last seen of processes whose parent discards their account.
    /// `None` until there is such a parent.
    pub discarded: Option<Amounts>,
    pub demand: Demand,
    cpus_allowed: u64,
    pub forks: Forks,
}

impl Tree {
    pub fn new(program: Program) -> Self {
        Self {
            processes: Process::find(program.pid, true).into_iter().collect(),
            program,
            discarded: None,
            demand: Demand::new(),
            cpus_allowed: 0,
            forks: Forks::new(),
        }
    }

    /// Reads every process again. Looking for new ones costs a file for each thread, so unless
    /// `thorough` it is skipped while nothing on the node forks, and so are sleeping processes.
    pub fn refresh(&mut self, thorough: bool) {
        if self.forks.node_has_forked() || thorough {
            self.discover(thorough);
        }
        // Only a parent that is still alive can have discarded a child. An orphan is accounted for.
        let mut discarding = Vec::new();
        self.processes.retain_mut(|process| {
            let alive = (!thorough && process.has_slept()) || process.refresh();
            if alive && process.stat.ignores_sigchld && process.live_threads() > 0 {
                discarding.push(process.pid);
                self.discarded.get_or_insert_default();
            } else if !alive && discarding.contains(&process.stat.parent) {
                self.discarded.get_or_insert_default().add(&process.amounts);
            }
            alive
        });
        let Levels { processes, threads, .. } = self.levels().unwrap_or_default();
        self.forks.note(Living { processes, threads });
    }

    /// Whether an orphan may stem from a process that was there before the program.
    pub fn may_hold_foreign_orphans(&self, reaped: &Usage) -> bool {
        let adopted = |process: &Process| {
            process.stat.parent == std::process::id() && process.pid != self.program.pid
        };
        !self.program.strangers.is_empty()
            && (reaped.orphans > 0 || self.processes.iter().any(adopted))
    }

    fn discover(&mut self, thorough: bool) {
        let mut known: HashSet<u32> = self.processes.iter().map(|process| process.pid).collect();
        known.extend(&self.program.strangers);
        let mut adopt_children_of = |thread: u32, processes: &mut Vec<Process>| {
            for pid in process::children(thread).unwrap_or_default() {
                if known.insert(pid) {
                    processes.extend(Process::find(pid, processes.len() < KEPT_OPEN));
                }
            }
        };
        adopt_children_of(self.program.parent_thread, &mut self.processes);

        let (mut next, mut all_threads) = (0, Vec::new());
        while let Some(process) = self.processes.get_mut(next) {
            if thorough || !process.has_slept() {
                let threads = process::threads(process.pid);
                process.cpus_allowed =
                    threads.iter().filter_map(|thread| cpus::allowed(*thread)).flatten().collect();
                all_threads.extend(&threads);
                threads
                    .into_iter()
                    .for_each(|thread| adopt_children_of(thread, &mut self.processes));
            }
            next += 1;
        }
        if thorough {
            self.demand.look(&all_threads);
        }
        let allowed: BTreeSet<_> =
            self.processes.iter().flat_map(|process| &process.cpus_allowed).collect();
        self.cpus_allowed = allowed.len() as u64;
    }

    /// The account of the living processes and of the discarded ones.
    pub fn amounts(&self) -> Amounts {
        let mut sum = self.discarded.unwrap_or_default();
        self.processes.iter().for_each(|process| sum.add(&process.amounts));
        sum
    }

    /// `None` if nothing is running.
    pub fn levels(&self) -> Option<Levels> {
        let mut levels = Levels { cpus_allowed: self.cpus_allowed, ..Levels::default() };
        for process in self.processes.iter().filter(|process| process.live_threads() > 0) {
            levels.virtual_kib += process.stat.virtual_bytes / 1024;
            levels.threads += process.live_threads();
            levels.processes += 1;
        }
        (levels.processes > 0).then_some(levels)
    }
}
