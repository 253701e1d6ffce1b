//! Turns the shared memory into a rank's profile. The processes may be dead, or still running.

mod counts;
mod positions;
mod processes;
mod regions;
mod threads;
mod visits;

use std::fs::File;
use std::io;

use perfrig_profile::counted_metrics;
use perfrig_runtime::layout::{MAX_DEPTH, kind};
use perfrig_sdk::profile::{Exact, Profile};

use self::positions::Positions;
pub use self::processes::Ending;
use self::processes::Processes;
use self::regions::Regions;
use self::threads::Extras;
use crate::memory::Memory;
use crate::modules::Files;

/// The profile has no threads unless an instrumented process has run.
#[derive(Default)]
pub struct Collected {
    pub profile: Profile,
    /// The CPU time for which all threads together were counting.
    pub counted_seconds: f64,
}

/// The profile of a session whose process has just been killed, from the memory that its guard got.
pub fn rescue(memory: File) -> io::Result<Profile> {
    let memory = Memory::open(memory.into())?;
    Ok(collect(&memory, &Files::default(), memory.now(), Ending::Killed)?.profile)
}

/// `end` is by the memory's clock.
pub fn collect(memory: &Memory, files: &Files, end: u64, ending: Ending) -> io::Result<Collected> {
    if memory.header().chunks.get() <= 1 {
        return Ok(Collected::default());
    }
    let (records, tick) = (memory.records()?, memory.seconds_per_tick());
    // Taken once, since a running process goes on adding.
    let ids: Vec<u64> = records.ids().collect();
    let nodes = || ids.iter().filter_map(|id| records.node(*id));
    let roots = || nodes().filter(|node| node.kind.get() == kind::THREAD);
    let (mut profile, mut exact) = (Profile::default(), Exact::default());
    // While the program runs, source files and the timeline would take too much of its time.
    let is_last = ending != Ending::NotYet;

    let processes = Processes::read(&records, &ids, memory, end, ending, &mut profile.details);
    let regions = Regions::look_up(&records, &ids, memory, files, is_last, &mut profile);
    let positions = Positions::find(&records, &ids, &processes, &regions, &mut profile);
    (exact.counters, exact.uncounted) = (memory.counter_names(), counts::failure(&records, &ids));
    let counters = if exact.uncounted.is_none() { exact.counters.len() } else { 0 };
    let mut extras = Extras {
        counts: counts::gather(&records, &ids, &positions, counters),
        ..Extras::default()
    };
    if is_last {
        extras.visits = visits::gather(&records, &ids, &positions, memory, &profile);
    }
    exact.pids = threads::add(&records, &ids, &positions, &processes, extras, tick, &mut profile);
    profile.metrics = counted_metrics(&exact.counters).into();
    (exact.seconds_per_visit, exact.arguments) =
        (processes.visit_cost() * tick, processes.arguments);
    (exact.throttled, exact.filtered) = (regions.throttled, Some(regions.has_filtered));

    let details = &mut profile.details;
    details.exact = (!profile.threads.is_empty()).then_some(exact);
    details.trace_is_cut = roots().any(|root| root.second.get() != 0);
    let has = |kind| nodes().any(|node| node.kind.get() == kind && node.visits.get() > 0);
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
    let counted_seconds = roots().map(|root| root.total.get() as f64 * 1e-9).sum();
    Ok(Collected { profile, counted_seconds })
}
