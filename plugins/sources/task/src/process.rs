//! One process of the tree.

use std::collections::BTreeSet;

use perfrig_machine::KernelFile;
use perfrig_machine::process::{self, Stat};

/// What only ever grows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amounts {
    pub cpu_seconds: f64,
    pub major_faults: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
}

impl Amounts {
    pub fn add(&mut self, other: &Self) {
        self.cpu_seconds += other.cpu_seconds;
        self.major_faults += other.major_faults;
        self.read_bytes += other.read_bytes;
        self.written_bytes += other.written_bytes;
    }

    pub fn max(&self, other: &Self) -> Self {
        Self {
            cpu_seconds: self.cpu_seconds.max(other.cpu_seconds),
            major_faults: self.major_faults.max(other.major_faults),
            read_bytes: self.read_bytes.max(other.read_bytes),
            written_bytes: self.written_bytes.max(other.written_bytes),
        }
    }
}

pub struct Process {
    pub pid: u32,
    pub stat: Stat,
    /// The main thread, unless that has called `pthread_exit` and so shows no memory.
    pub living_thread: u32,
    /// Its own amounts, and those of the children it has waited for.
    pub amounts: Amounts,
    /// Its own CPU time between the last two readings.
    pub recent_cpu_seconds: f64,
    /// Those of all its threads, when they were last listed.
    pub cpus_allowed: BTreeSet<u32>,
    own_cpu_seconds: f64,
    stat_file: KernelFile,
    io_file: KernelFile,
}

impl Process {
    pub fn find(pid: u32, keep_open: bool) -> Option<Self> {
        let file = |name| KernelFile::new(format!("/proc/{pid}/{name}")).keep_open(keep_open);
        let mut stat_file = file("stat");
        Some(Self {
            pid,
            living_thread: pid,
            stat: Stat::parse(&stat_file.text().ok()?)?,
            amounts: Amounts::default(),
            recent_cpu_seconds: 0.0,
            cpus_allowed: BTreeSet::new(),
            own_cpu_seconds: 0.0,
            stat_file,
            io_file: file("io"),
        })
    }

    /// Whether it has slept since the last reading, so that none of its amounts can have changed.
    /// This is much cheaper than a reading. A zombie's amounts pass to its parent without it running.
    pub fn has_slept(&mut self) -> bool {
        let unchanged = |seconds| seconds == self.own_cpu_seconds && seconds > 0.0;
        let slept = self.stat.state == 'S' && process::cpu_seconds(self.pid).is_some_and(unchanged);
        if slept {
            self.recent_cpu_seconds = 0.0;
        }
        slept
    }

    /// Reads it again. False once it is gone, or its parent has begun to take over its account.
    pub fn refresh(&mut self) -> bool {
        let stat = self.stat_file.text().ok().and_then(|text| Stat::parse(&text));
        let same = |stat: &Stat| stat.start_ticks == self.stat.start_ticks && stat.state != 'X';
        let Some(stat) = stat.filter(same) else { return false };
        self.stat = stat;
        if stat.state == 'Z' && stat.threads > 1 {
            self.take_memory_from_another_thread();
        }

        let own = process::cpu_seconds(self.pid)
            .unwrap_or_else(|| process::seconds(stat.user_ticks + stat.system_ticks));
        self.recent_cpu_seconds = (own - self.own_cpu_seconds).max(0.0);
        self.own_cpu_seconds = own;
        self.amounts.cpu_seconds =
            own + process::seconds(stat.children_user_ticks + stat.children_system_ticks);
        self.amounts.major_faults = stat.major_faults;
        // Closed to us for a zombie or a setuid program. The parent's account gets it in the end.
        if let Some(bytes) = self.io_file.text().ok().and_then(|text| process::io_bytes(&text)) {
            [self.amounts.read_bytes, self.amounts.written_bytes] = bytes;
        }
        true
    }

    fn take_memory_from_another_thread(&mut self) {
        let mut others = process::threads(self.pid).into_iter().filter(|tid| *tid != self.pid);
        if let Some((thread, other)) = others.find_map(|tid| Some((tid, Stat::of(tid)?))) {
            self.living_thread = thread;
            self.stat.resident_pages = other.resident_pages;
            self.stat.virtual_bytes = other.virtual_bytes;
        }
    }

    /// Threads that have not ended.
    pub fn live_threads(&self) -> u64 {
        self.stat.threads.saturating_sub(u64::from(self.stat.state == 'Z'))
    }
}
