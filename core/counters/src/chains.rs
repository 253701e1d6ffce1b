//! Which of a thread's events can be one perf_event group, a chain, that is read with one call.
//!
//! The kernel refuses a chain in which two events need one counter, as on POWER. It accepts one that
//! would fit an empty PMU, though the NMI watchdog keeps it from ever running. So chains are tried.

use perfrig_sdk::{Event, Group, PerfEvent};

use crate::counter::{Counter, Observed, Software};

const THIS_THREAD: Observed = Observed::cpu(None);

struct Chain<'a> {
    first: &'a PerfEvent,
    pmu: &'a str,
    /// The leader comes first.
    members: Vec<Counter>,
    /// False if not even the leader runs here, as for the other kind of core.
    can_be_tried: bool,
}

fn runs(leader: &Counter) -> bool {
    let running = || leader.read().map_or(0, |reading| reading.running);
    let before = running();
    let _ = leader.set_counting(true).and_then(|()| leader.set_counting(false));
    running() > before
}

impl Chain<'_> {
    fn takes(&mut self, event: &Event, perf: &PerfEvent) -> bool {
        if (self.pmu, &self.first.serves) != (&event.pmu, &perf.serves) {
            return false;
        }
        let Some(leader) = self.members.first() else { return false };
        let Ok(member) = Counter::open(perf, THIS_THREAD, Some(leader)) else { return false };
        // A share takes no counter.
        let fits = !self.can_be_tried || event.share_of.is_some() || runs(leader);
        self.members.extend(fits.then_some(member));
        fits
    }
}

/// How the events that a thread opens for itself are divided.
pub struct Chains {
    /// The number of each one's chain, in the order of [`Group::thread_events`].
    pub numbers: Vec<usize>,
    /// Whether a PMU has several, which cannot all count at once.
    pub take_turns: bool,
}

impl Chains {
    pub fn of(group: &Group) -> Self {
        let leads = |event: &Event| {
            group.events.iter().any(|share| share.share_of.as_ref() == Some(&event.counter))
        };
        let mut events: Vec<_> = group.thread_events().enumerate().collect();
        events.sort_by_key(|(_, (event, _))| !leads(event));
        let (mut chains, mut numbers) = (Vec::<Chain>::new(), vec![0; events.len()]);
        for (at, (event, perf)) in events {
            let found = chains.iter_mut().position(|chain| chain.takes(event, perf));
            numbers[at] = found.unwrap_or_else(|| {
                let leader = Counter::open(perf, THIS_THREAD, None).ok();
                let can_be_tried = event.pmu != Software::PMU && leader.as_ref().is_some_and(runs);
                let members = leader.into_iter().collect();
                chains.push(Chain { first: perf, pmu: &event.pmu, members, can_be_tried });
                chains.len() - 1
            });
        }
        chains.retain(|chain| !chain.members.is_empty());
        let shares_pmu =
            |at: usize| chains[..at].iter().any(|earlier| earlier.pmu == chains[at].pmu);
        Self { numbers, take_turns: (0..chains.len()).any(shares_pmu) }
    }
}
