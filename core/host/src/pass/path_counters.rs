//! A group that the program's threads count themselves, for each call path.
//!
//! Counting the same events from outside as well would take twice the counters. So the backend
//! gets only those that no thread can open, and the totals and metrics are put together here.

use perfrig_counters::{Chains, as_permitted, event_name, whole_program};
use perfrig_journal::{Event, Recorder};
use perfrig_runtime::{MAX_COUNTERS, RankProfile, ThreadEvent};
use perfrig_sdk::{Count, Error, Group, Remarks};

use super::selection::Selected;

/// Past this share of the time, the hooks' own cost shows in the metrics.
const NOTICEABLE: f64 = 0.05;

pub struct PathCounters {
    group: Group,
    chains: Chains,
    slot: u16,
    /// The backend's name, if it has nothing left to count and so no slot so far.
    idle_backend: Option<String>,
}

/// Not on a hybrid CPU, and not for events that are shares of another.
fn suits_threads(group: &Group) -> bool {
    let is_plain = |it: &perfrig_sdk::Event| it.perf.len() == 1 && it.share_of.is_none();
    (1..=MAX_COUNTERS).contains(&group.thread_events().count())
        && group.thread_events().all(|it| is_plain(it.0))
}

impl PathCounters {
    /// Takes the first group that suits from its backend.
    pub fn take(roles: &mut Vec<Selected>, recorder: &Recorder) -> Option<Self> {
        let Some(position) =
            roles.iter().position(|role| role.group.as_ref().is_some_and(suits_threads))
        else {
            for group in roles.iter().filter_map(|role| role.group.as_ref()) {
                recorder
                    .warn(&format!("group {} is counted only for the whole program", group.name));
            }
            return None;
        };
        let rest = roles[position].group.as_mut()?;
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
        rest.events.retain(|event| group.thread_events().all(|it| it.0.counter != event.counter));
        rest.metrics.clear();
        let idle_backend =
            rest.events.is_empty().then(|| roles.remove(position).plugin.description.name.clone());
        let slot = if idle_backend.is_some() { roles.len() } else { position } as u16;
        Some(Self { group, chains, slot, idle_backend })
    }

    pub fn events(&self) -> Vec<ThreadEvent> {
        let for_threads =
            |((event, perf), chain): ((_, &perfrig_sdk::PerfEvent), &usize)| ThreadEvent {
                name: event_name(event, &self.group),
                chain: *chain,
                pmu_type: perf.pmu_type,
                configs: [perf.config, perf.config1, perf.config2],
                exclude_kernel: perf.exclude_kernel,
                exclude_hv: perf.exclude_hv,
            };
        self.group.thread_events().zip(&self.chains.numbers).map(for_threads).collect()
    }

    /// Call it once the backends have finished.
    pub fn record(self, profile: Option<&RankProfile>, seconds: f64, recorder: &Recorder) {
        let Self { group, slot, idle_backend, .. } = self;
        if let Some(name) = idle_backend {
            recorder.event(Event::Plugin { name, group: Some(group.name.clone()) });
        }
        let mut remarks = Remarks::default();
        let failure = profile
            .map_or(Some("no instrumented program ran"), |it| it.details.uncounted.as_deref());
        let own: Vec<Count> = match profile.filter(|_| failure.is_none()) {
            Some(profile) => {
                remarks.caveat("instrumented threads only");
                if profile.overhead_seconds() > NOTICEABLE * seconds {
                    remarks.caveat("slowed by reading the counters at each call; filter more");
                }
                let count = |((event, _), total)| {
                    let mut count = Count::new(event, total);
                    count.seconds = Some(profile.details.counted_seconds);
                    count
                };
                group.thread_events().zip(profile.counter_totals()).map(count).collect()
            }
            None => {
                let why = Error::unavailable(
                    failure.unwrap_or_default(),
                    "count it for the whole program, with 'perfrig run -g'",
                );
                remarks.unavailable(&format!("counter group {}", group.name), &why);
                Vec::new()
            }
        };
        group.caveats.iter().for_each(|caveat| remarks.caveat(caveat));
        let (counts, metrics) =
            whole_program(&group, own, recorder.recording().counts_of(slot), seconds);
        recorder.event(Event::Counts { slot, time: seconds, counts, last: true });
        recorder.event(Event::Metrics { slot, metrics });
        recorder.event(Event::Remarks { slot, remarks });
    }
}
