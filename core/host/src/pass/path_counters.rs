//! A group that the program's threads count themselves, for each call path.
//!
//! Counting the same events from outside as well would take twice the counters. So the backend
//! gets only those that no thread can open, and the totals and metrics are put together here.

use perfrig_counters::{Chains, MOST_PATH_EVENTS, as_permitted, whole_program};
use perfrig_journal::{Event, Recorder};
use perfrig_sdk::{Count, Error, Group, Remarks};

use super::selection::Selected;

pub struct PathCounters {
    pub group: Group,
    slot: u16,
    /// The backend's name, if it has nothing left to count and so no slot so far.
    idle_backend: Option<String>,
}

/// Not on a hybrid CPU, and not for events that are shares of another.
fn suits_threads(group: &Group) -> bool {
    let is_plain = |event: &perfrig_sdk::Event| event.perf.len() == 1 && event.share_of.is_none();
    (1..=MOST_PATH_EVENTS).contains(&group.thread_events().count())
        && group.thread_events().all(|(event, _)| is_plain(event))
}

impl PathCounters {
    /// Takes the first group that suits from its backend.
    pub fn take(selected: &mut Vec<Selected>, recorder: &Recorder) -> Option<Self> {
        let Some(position) =
            selected.iter().position(|backend| backend.group.as_ref().is_some_and(suits_threads))
        else {
            for group in selected.iter().filter_map(|backend| backend.group.as_ref()) {
                recorder
                    .warn(&format!("group {} is counted only for the whole program", group.name));
            }
            return None;
        };
        let rest = selected[position].group.as_mut()?;
        // One event that a thread cannot open would cost it all the others.
        let group = Some(as_permitted(rest)).filter(suits_threads)?;
        let chains = Chains::of(&group);
        if chains.take_turns {
            recorder.warn(&format!(
                "group {} is counted only for the whole program, as its events must take turns on \
                 the counters (the NMI watchdog, if it is on, holds one)",
                group.name
            ));
            return None;
        }
        rest.events
            .retain(|event| group.thread_events().all(|(own, _)| own.counter != event.counter));
        rest.metrics.clear();
        let idle_backend = rest
            .events
            .is_empty()
            .then(|| selected.remove(position).plugin.description.name.clone());
        let slot = position as u16;
        Some(Self { group, slot, idle_backend })
    }

    /// Call it once the backends have finished. `counted` is from the profiler, and `slots` is how
    /// many the pass has.
    pub fn record(
        self,
        counted: Option<(Vec<Count>, Vec<String>)>,
        slots: u16,
        seconds: f64,
        recorder: &Recorder,
    ) {
        let Self { group, mut slot, idle_backend } = self;
        if let Some(name) = idle_backend {
            recorder.event(Event::Plugin {
                name,
                group: Some(group.name.clone()),
                is_profiler: false,
            });
            slot = slots;
        }
        let mut remarks = Remarks::default();
        if counted.is_none() {
            let why = Error::unavailable(
                "no profiler has counted it",
                "count it for the whole program, with 'perfrig run -g'",
            );
            remarks.unavailable(&format!("counter group {}", group.name), &why);
        }
        let own;
        (own, remarks.caveats) = counted.unwrap_or_default();
        remarks.of_group(&group);
        let (counts, metrics) =
            whole_program(&group, own, recorder.recording().counts_of(slot), seconds);
        recorder.event(Event::Counts { slot, time: seconds, counts, last: true });
        recorder.event(Event::Metrics { slot, metrics });
        recorder.event(Event::Remarks { slot, remarks });
    }
}
