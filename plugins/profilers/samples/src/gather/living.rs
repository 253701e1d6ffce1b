//! The processes that are running, as far as the records so far tell.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use perfrig_machine::process::variable;

use super::memory::Memory;
use super::space::{Origin, Space};
use super::times::Times;
use crate::library::Library;
use crate::python::PythonProcess;

/// For the rank and the number of ranks.
const RANK_VARIABLES: [[&str; 2]; 3] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_NTASKS"],
];

#[derive(Default)]
pub struct Process {
    /// Its key among the times.
    pub birth: u64,
    /// `None` in the middle of `exec`.
    pub program: Option<String>,
    pub space: Space,
    pub memory: Memory,
    /// When `space` was last read from `/proc`.
    space_read: u64,
    /// Each one's birth, and its place among the times once it has a sample.
    pub threads: HashMap<u32, (u64, Option<usize>)>,
    pub is_fork: bool,
    pub uses_mpi: bool,
    pub python: Option<PythonProcess>,
    /// If the timers take all its samples: the threads for which they have failed.
    pub untimed: Option<HashSet<u32>>,
    asks_for_threads: Option<bool>,
    /// Whether no record about it can have been lost.
    is_known: bool,
}

#[derive(Default)]
pub struct Living {
    processes: HashMap<u32, Process>,
    births: u64,
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().trim_end_matches(" (deleted)").into()
}

pub fn mpi_rank(pid: u32) -> Option<(u32, u32)> {
    let number = |name: &str| variable(pid, name)?.parse().ok();
    RANK_VARIABLES.iter().find_map(|[rank, size]| Some((number(rank)?, number(size)?)))
}

impl Process {
    /// `-t` sets that variable too.
    pub fn asks_for_threads(&mut self, pid: u32) -> bool {
        let outermost = |list: String| list.split(',').next()?.trim().parse::<u32>().ok();
        let read = || variable(pid, "OMP_NUM_THREADS").and_then(outermost) > Some(1);
        *self.asks_for_threads.get_or_insert_with(read)
    }

    pub fn read_space_now(&mut self, pid: u32, time: u64) {
        self.space_read = 0;
        self.read_space(pid, time);
    }

    /// For where no records tell of its mappings. False if they were read just now, or it has ended.
    pub fn read_space(&mut self, pid: u32, time: u64) -> bool {
        const LEAST_GAP: u64 = 100_000_000;
        let is_due = self.program.is_none() || time >= self.space_read + LEAST_GAP;
        let Some(space) = is_due.then(|| Space::of(pid, time)).flatten() else { return false };
        self.uses_mpi |= space.paths().any(|path| Library::of(path) == Library::Mpi);
        (self.space, self.space_read) = (space, time);
        // It may have started another program.
        self.memory.reopen();
        let program = std::fs::read_link(format!("/proc/{pid}/exe"));
        let program = program.ok().map(|path| file_name(&path));
        self.python.take_if(|_| program != self.program);
        self.program = program;
        true
    }
}

impl Living {
    /// Takes note of the process and the thread, if they are new.
    fn meet(&mut self, pid: u32, thread: u32) -> &mut Process {
        self.births += 1;
        let birth = self.births;
        let process =
            self.processes.entry(pid).or_insert_with(|| Process { birth, ..Process::default() });
        process.threads.entry(thread).or_insert((birth, None));
        process
    }

    /// For a sample at `time`.
    pub fn sampled(&mut self, pid: u32, thread: u32, time: u64) -> &mut Process {
        let process = self.meet(pid, thread);
        if !std::mem::replace(&mut process.is_known, true) {
            process.read_space(pid, time);
        }
        process
    }

    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.processes.get(&pid)
    }

    pub fn get_mut(&mut self, pid: u32) -> Option<&mut Process> {
        self.processes.get_mut(&pid)
    }

    pub fn start(&mut self, pid: u32, thread: u32, parent: u32) {
        let parent = self.processes.get(&parent).filter(|_| parent != pid);
        let inherited =
            parent.map(|parent| (parent.program.clone(), parent.space.clone(), parent.is_known));
        let python = parent.map(|parent| {
            let untimed = parent.untimed.as_ref().map(|_| HashSet::new());
            (parent.python.as_ref().map(PythonProcess::without_threads), untimed)
        });
        let process = self.meet(pid, thread);
        if let Some((inherited, python)) = inherited.zip(python) {
            (process.python, process.untimed) = python;
            (process.program, process.space, process.is_known) = inherited;
            process.is_fork = true;
        }
    }

    /// Has the process's mappings read from `/proc` when they are next needed.
    pub fn doubt_space(&mut self, pid: u32) {
        self.processes
            .entry(pid)
            .and_modify(|process| (process.is_known, process.space_read) = (false, 0));
    }

    pub fn exec(&mut self, pid: u32) {
        let process = self.meet(pid, pid);
        process.threads.retain(|thread, _| *thread == pid);
        (process.program, process.space) = (None, Space::default());
        (process.python, process.untimed, process.asks_for_threads) = (None, None, None);
        (process.is_fork, process.is_known, process.memory) = (false, true, Memory::default());
    }

    pub fn map(&mut self, pid: u32, range: Range<u64>, offset: u64, origin: Origin) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        // The kernel maps the program before its interpreter, but after an executable stack.
        if process.program.is_none() && origin.inode != 0 {
            process.program = Some(file_name(&origin.path));
        }
        process.uses_mpi |= Library::of(&origin.path) == Library::Mpi;
        process.space.map(range, offset, origin);
    }

    pub fn end(&mut self, pid: u32, thread: u32, times: &mut Times) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.python.iter_mut().for_each(|python| python.forget(thread));
        process.untimed.iter_mut().for_each(|untimed| _ = untimed.remove(&thread));
        let place =
            process.threads.remove(&thread).and_then(|ended| ended.1).filter(|place| *place > 0);
        if let Some((place, record)) = place.zip(times.processes.get_mut(&process.birth)) {
            record.threads[place].has_ended = true;
        }
        if process.threads.is_empty() {
            times.end_process(process.birth);
            self.processes.remove(&pid);
        }
    }

    /// After records were lost. Those that `/proc` lacked at the loss before are surely over.
    pub fn doubt(&mut self, times: &mut Times) {
        self.processes.retain(|pid, process| {
            let was_known = std::mem::take(&mut process.is_known);
            process.space_read = 0;
            let stays = was_known || Path::new(&format!("/proc/{pid}")).exists();
            if !stays {
                times.end_process(process.birth);
            }
            stays
        });
    }
}
