//! The kernel's generic events, and how each is programmed.

use perf_event_open_sys::bindings::{PERF_TYPE_HARDWARE, PERF_TYPE_SOFTWARE};
use perfrig_sdk::Event;

use crate::Encoding;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Counts the same in user mode as in all modes.
    Clock,
    Software,
    /// Happens only inside the kernel, so counting in user mode gives a false zero.
    Scheduler,
    Hardware,
}

pub struct Generic {
    pub name: &'static str,
    pub class: Class,
    config: u64,
    help: &'static str,
}

const fn generic(name: &'static str, class: Class, config: u64, help: &'static str) -> Generic {
    Generic { name, class, config, help }
}

pub const GENERIC: [Generic; 10] = [
    generic("task-clock", Class::Clock, 1, "Time spent on a CPU"),
    generic("context-switches", Class::Scheduler, 3, "Times a thread left its CPU"),
    generic("cpu-migrations", Class::Scheduler, 4, "Times a thread moved to another CPU"),
    generic("page-faults", Class::Software, 2, "Page faults, minor and major"),
    generic("cycles", Class::Hardware, 0, "Core cycles while not halted"),
    generic("instructions", Class::Hardware, 1, "Instructions retired"),
    generic("branches", Class::Hardware, 4, "Branches retired"),
    generic("branch-misses", Class::Hardware, 5, "Branches that were mispredicted"),
    generic("cache-references", Class::Hardware, 2, "Cache accesses; the level depends on the CPU"),
    generic("cache-misses", Class::Hardware, 3, "Cache misses; the level depends on the CPU"),
];

impl Generic {
    pub fn describe(&self) -> Event {
        Event::new(self.name, if self.class == Class::Clock { "ns" } else { "" }, self.help)
    }

    /// A hybrid CPU needs a counter for each kind of core, or it would count on one kind only.
    pub fn encodings(&self, core_pmu_types: &[u32]) -> Vec<Encoding> {
        let hardware = |pmu_type: &u32| Encoding {
            pmu_type: PERF_TYPE_HARDWARE,
            config: u64::from(*pmu_type) << 32 | self.config,
        };
        match (self.class, core_pmu_types) {
            (Class::Hardware, [_, _, ..]) => core_pmu_types.iter().map(hardware).collect(),
            (Class::Hardware, _) => vec![hardware(&0)],
            _ => vec![Encoding { pmu_type: PERF_TYPE_SOFTWARE, config: self.config }],
        }
    }
}
