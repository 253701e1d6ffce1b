//! When and how each process ended.

use std::collections::{BTreeMap, HashMap};

use perfrig_sdk::Exit;

use crate::memory::{Memory, Records};
use crate::modules::Note;
use perfrig_runtime::layout::Process;
use perfrig_sdk::profile::Details;

/// How the measurement has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    NotYet,
    /// perfrig was killed first.
    Killed,
    /// With the program, which had this process id.
    Program(u32, Exit),
}

pub struct Life {
    pub pid: u32,
    pub program: String,
    pub start: u64,
    pub end: u64,
    pub is_fork: bool,
    pub has_exited: bool,
    pub mpi: Option<(u32, u32)>,
    /// What a forked child's record lacks. One that only calls `exec` is no part of the profile.
    pub missing_if_shown: Option<String>,
    visit_cost: u64,
}

pub struct Processes {
    /// By the ids of their records.
    pub lives: BTreeMap<u64, Life>,
    /// How many the first program had.
    pub arguments: usize,
}

impl Processes {
    pub fn read(
        records: &Records,
        ids: &[u64],
        memory: &Memory,
        last: u64,
        ending: Ending,
        details: &mut Details,
    ) -> Self {
        let (mut programs, mut arguments) = (HashMap::<u64, String>::new(), 0);
        for module in ids.iter().rev().filter_map(|id| records.module(*id)) {
            if let Some(note) = Note::of(module, memory) {
                arguments = note.arguments;
                programs.insert(module.process.get().into(), note.program);
            }
        }
        let all = ids.iter().filter_map(|id| Some((*id, records.process(*id)?)));
        let started: Vec<_> = all.filter(|(_, process)| process.start.get() != 0).collect();
        // A program that replaces a process by `exec` ends it.
        let mut successors = HashMap::new();
        let mut replaced = HashMap::new();
        for (id, process) in started.iter().rev() {
            let start = (process.parent.get() == 0).then(|| process.start.get());
            let next = successors.insert(process.pid.get(), start).flatten();
            replaced
                .extend(next.filter(|start| process.death.get() > *start).map(|time| (*id, time)));
        }

        let mut lives = BTreeMap::new();
        for (id, process) in started {
            let parent = u64::from(process.parent.get());
            let program = programs.get(&id).or(lives.get(&parent).map(|life: &Life| &life.program));
            let program = program.cloned().unwrap_or_else(|| "program".into());
            let known =
                [process.exit.get(), process.death.get()].into_iter().find(|time| *time != 0);
            let end = replaced.get(&id).copied().or(known).unwrap_or(last).min(last);
            let mut missing =
                untimely_end(process, &program, ending).filter(|_| !replaced.contains_key(&id));
            details.incomplete.extend(missing.take_if(|_| parent == 0));
            note_faults(process, details);
            let life = Life {
                pid: process.pid.get(),
                program,
                start: process.start.get(),
                end,
                is_fork: parent != 0,
                has_exited: process.exit.get() != 0,
                mpi: (process.mpi_size.get() > 0)
                    .then(|| (process.mpi_rank.get(), process.mpi_size.get())),
                missing_if_shown: missing,
                visit_cost: process.visit_cost.get(),
            };
            lives.insert(id, life);
        }
        Self { lives, arguments }
    }

    /// In ticks. Disturbances only ever add to a calibration.
    pub fn visit_cost(&self) -> f64 {
        self.lives.values().map(|life| life.visit_cost).min().unwrap_or(0) as f64 / 1000.0
    }
}

fn untimely_end(process: &Process, program: &str, ending: Ending) -> Option<String> {
    let exit = match ending {
        Ending::NotYet => return None,
        Ending::Program(pid, exit) if pid == process.pid.get() => Some(exit),
        _ => None,
    };
    let (has_exited, has_died) = (process.exit.get() != 0, process.death.get() != 0);
    let why = match exit {
        _ if process.aborted.get() != 0 => "called MPI_Abort".into(),
        Some(signal @ Exit::Signal(_)) => format!("was {signal}"),
        _ if has_exited => return None,
        None if ending == Ending::Killed => "was measured only until perfrig was killed".into(),
        None if !has_died => "was still running at the end of the measurement".into(),
        // A forked child usually ends by `_exit` or `exec`.
        _ if process.parent.get() != 0 => return None,
        Some(_) => "ended without its exit handlers, as by _exit or exec".into(),
        None => "ended without its exit handlers, as by a signal, _exit or exec".to_owned(),
    };
    Some(format!("{program} {why}"))
}

fn note_faults(process: &Process, details: &mut Details) {
    let faults = [
        (
            process.cannot_erase.get() != 0,
            "the program's code could not be written to, so filtered and throttled functions \
             still called their hooks, at a few nanoseconds each",
        ),
        (
            process.lost_tail_calls.get() != 0,
            "some tail calls could not be followed, so their callees appear beside their callers",
        ),
        (
            process.lost_user_values.get() != 0,
            "the values that the program gave to Score-P's parameters and metrics are not recorded",
        ),
        (
            process.unseen_ends.get() != 0,
            "some calls ended unseen, as with coroutines, vfork or -static-libgcc, so they \
             may have time of their callers",
        ),
    ];
    details.caveats.extend(
        faults.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned()),
    );
}
