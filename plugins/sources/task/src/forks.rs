//! What the node's newest process id tells of processes that came and went unseen.

use perfrig_machine::{NewestPid, read_line};

/// What lived at a look.
#[derive(Clone, Copy)]
pub struct Living {
    pub processes: u64,
    pub threads: u64,
}

pub struct Forks {
    newest_pid: NewestPid,
    /// How many processes and threads the node started between its last two readings.
    started: Option<u64>,
    living: Living,
    /// The most processes of the program that can have lived at once. `None` if that is unknown.
    pub most_processes: Option<u64>,
}

impl Forks {
    pub fn new() -> Self {
        let mut forks = Self {
            newest_pid: NewestPid::default(),
            started: None,
            living: Living { processes: 1, threads: 1 },
            most_processes: Some(1),
        };
        forks.node_has_forked();
        forks
    }

    pub fn node_has_forked(&mut self) -> bool {
        let forked = self.newest_pid.has_changed();
        let [before, newest] = self.newest_pid.readings;
        let wrap = || read_line("/proc/sys/kernel/pid_max")?.parse::<u32>().ok();
        self.started = newest.zip(before).and_then(|(now, before)| {
            now.checked_sub(before).or_else(|| (now + wrap()?).checked_sub(before)).map(u64::from)
        });
        forked
    }

    /// Any of the ids that the node gave out may have gone to a process of the program, except
    /// for those that its new threads have.
    pub fn note(&mut self, now: Living) {
        let before = std::mem::replace(&mut self.living, now);
        let new_threads =
            (now.threads - now.processes).saturating_sub(before.threads - before.processes);
        let possible = self.started.map(|ids| before.processes + ids.saturating_sub(new_threads));
        self.most_processes = (self.most_processes.zip(possible))
            .map(|(most, possible)| most.max(possible).max(now.processes));
    }
}
