//! Finds the program's processes and threads in `/proc`.

use perfrig_machine::{NewestPid, process};
use perfrig_sdk::Program;

pub struct Search {
    program: Program,
    pub newest_pid: NewestPid,
}

impl Search {
    pub fn new(program: &Program) -> Self {
        Self { program: program.clone(), newest_pid: NewestPid::default() }
    }

    /// Each process with its threads. A parent comes before its children. `known` may be orphans.
    pub fn run(&self, known: Vec<u32>) -> Vec<(u32, Vec<u32>)> {
        let Program { pid, parent_thread, strangers, .. } = &self.program;
        let adopted = process::children(*parent_thread).unwrap_or_default().into_iter();
        let mut pids = vec![*pid];
        let mut waiting: Vec<u32> =
            adopted.filter(|pid| !strangers.contains(pid)).chain(known).collect();
        let mut found: Vec<(u32, Vec<u32>)> = Vec::new();
        let mut met = std::collections::HashSet::new();
        while let Some(pid) = pids.pop().or_else(|| waiting.pop()) {
            let threads = if met.insert(pid) { process::threads(pid) } else { continue };
            pids.extend(threads.iter().filter_map(|thread| process::children(*thread)).flatten());
            found.push((pid, threads));
        }
        found
    }
}
