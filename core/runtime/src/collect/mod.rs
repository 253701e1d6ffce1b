//! Turns the shared memory into a rank's profile. The processes may be dead, or still running.

mod cells;
mod counts;
mod places;
mod processes;
mod regions;
mod visits;

use std::fs::File;
use std::io;

use perfrig_sdk::Exit;

use self::cells::Extras;
use self::places::Places;
use self::processes::Processes;
use self::regions::Regions;
use crate::layout::{MAX_DEPTH, kind};
use crate::memory::Memory;
use crate::modules::Files;
use crate::rank::{Details, RankProfile};

/// How the program ended.
#[derive(Clone, Copy)]
pub struct Ending {
    /// From [`crate::Session::now`].
    pub time: u64,
    /// Its process id and status. `None` if perfrig was killed first.
    pub program: Option<(u32, Exit)>,
}

/// The profile of a session whose process has just been killed, from the memory that its guard got.
pub fn rescue(memory: File) -> io::Result<Option<RankProfile>> {
    let memory = Memory::open(memory)?;
    collect(&memory, &Files::default(), Ending { time: memory.now(), program: None })
}

pub fn collect(memory: &Memory, files: &Files, ending: Ending) -> io::Result<Option<RankProfile>> {
    if memory.header().chunks.get() <= 1 {
        return Ok(None);
    }
    let records = memory.records()?;
    // Taken once, since a running process goes on adding.
    let ids: Vec<u64> = records.ids().collect();
    let mut details = Details::default();
    let processes = Processes::read(&records, &ids, memory, ending, &mut details);
    let regions = Regions::look_up(&records, &ids, (memory, files), &mut details);
    let places = Places::find(&records, &ids, &processes, regions);
    let tick = memory.seconds_per_tick();
    let visits = visits::gather(&records, &ids, &places, memory);
    details.counters = memory.counter_names();
    let counts = counts::gather(&records, &ids, &places, &mut details);
    let extras = Extras { visits, counts };
    details.threads =
        cells::gather(&records, &ids, (&places, &processes), extras, tick, &mut details);
    let nodes = || ids.iter().filter_map(|id| records.node(*id));
    details.trace_is_cut = nodes().any(|it| it.kind.get() == kind::THREAD && it.second.get() != 0);
    if details.threads.is_empty() {
        return Ok(None);
    }

    let has = |kind| nodes().any(|it| it.kind.get() == kind && it.visits.get() > 0);
    if has(kind::TOO_DEEP) {
        details
            .collapsed
            .insert(format!("calls deeper than {MAX_DEPTH} levels are under COLLAPSE"));
    }
    if memory.is_full() && has(kind::SPARE) {
        let text = "call paths that found no room are under COLLAPSE; raise ulimit -f";
        details.collapsed.insert(text.into());
    } else if has(kind::TOO_MANY) || has(kind::SPARE) {
        let limit = memory.header().path_limit.get();
        details.collapsed.insert(format!(
            "call paths past the first {limit} are under COLLAPSE; {}",
            perfrig_machine::limits::remedy_for_paths()
        ));
    }
    if has(kind::SPARE) {
        details.collapsed.insert("some collapsed calls left their time with their callers".into());
    }
    if memory.header().unrecorded.get() > 0 {
        details
            .incomplete
            .insert("some threads found no memory, or started after a change of user".into());
    }
    details.seconds_per_visit = processes.visit_cost() * tick;
    details.throttled = places.regions.throttled;
    Ok(Some(RankProfile { regions: places.regions.all.list, paths: places.paths.list, details }))
}
