//! Divides the wall time among the threads, an interval at a time.

use std::collections::HashMap;

use perfrig_sdk::account::Activity;

use super::priority::{Priority, Team};
use super::slices::Slices;
use super::thread::{Doing, Sighting, Watched};
use crate::gather::{Stacks, Wait};

/// Blocked time that no look has seen waits for so many more looks.
const MOST_LOOKS_MISSED: i64 = 8;
/// A thread that has lost that time with fewer blocks lost it to the virtual machine's host.
const FEWEST_BLOCKS: u64 = 3;
/// How many waits of threads that ended unseen one wait may stand for.
const MOST_ALIKE: f64 = 100.0;
const MOST_CAUSES: usize = 100_000;
const PRIORITIES: usize = Priority::Parent as usize + 1;

/// As in an [`perfrig_sdk::account::Entry`].
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub seconds: f64,
    pub thread_seconds: f64,
    pub elapsed_seconds: f64,
    pub spare_cpu_seconds: f64,
    pub count: f64,
    pub samples: u64,
}

impl Sum {
    /// Its count and its samples are not scaled.
    pub fn add(&mut self, other: &Self, factor: f64) {
        self.seconds += factor * other.seconds;
        self.thread_seconds += factor * other.thread_seconds;
        self.elapsed_seconds += factor * other.elapsed_seconds;
        self.spare_cpu_seconds += factor * other.spare_cpu_seconds;
        self.count += other.count;
        self.samples += other.samples;
    }
}

#[derive(Default)]
pub struct Ledger {
    /// The time off a CPU. For each command it also has all time on one, as `Computing` and
    /// `SystemCall` without a node.
    pub sums: HashMap<Doing, Sum>,
    /// Stack samples, which tell where that time on a CPU went.
    pub sampled: HashMap<Doing, Sum>,
    /// The seconds for which a wait had a cause.
    pub causes: HashMap<(Doing, Doing), f64>,
    pub slices: Slices,
    /// The wall time so far, and the part of it that no thread explains.
    pub seconds: f64,
    pub unexplained_seconds: f64,
    /// The seconds of all threads that have had a part of the wall time.
    pub worker_seconds: f64,
    pub cpus: f64,
    /// Wall time that is held for blocked time whose place is not known yet.
    held: f64,
    /// By command, the blocked time of threads that ended unseen. A look at another of its threads
    /// may stand for more time than that one was blocked, and then takes from this.
    unseen: HashMap<u32, i64>,
}

/// One thread's time in one interval.
struct Item {
    doing: Doing,
    priority: Priority,
    is_sample: bool,
    seconds: f64,
    count: f64,
    samples: u64,
}

pub struct Interval<'a> {
    pub ledger: &'a mut Ledger,
    pub stacks: &'a mut Stacks,
    team: &'a Team,
    /// The nanoseconds between looks.
    gap: i64,
    items: Vec<Item>,
    /// The seconds for which threads wanted a CPU.
    demand: f64,
    /// The blocked nanoseconds that no item has yet.
    pending: i64,
}

impl<'a> Interval<'a> {
    pub fn new(ledger: &'a mut Ledger, stacks: &'a mut Stacks, team: &'a Team, gap: u64) -> Self {
        Self { ledger, stacks, team, gap: gap as i64, items: Vec::new(), demand: 0.0, pending: 0 }
    }

    fn add(&mut self, doing: Doing, priority: Priority, nanoseconds: i64) -> &mut Item {
        let seconds = 1e-9 * nanoseconds as f64;
        self.items.push(Item {
            doing,
            priority,
            is_sample: false,
            seconds,
            count: 0.0,
            samples: 0,
        });
        let last = self.items.len() - 1;
        &mut self.items[last]
    }

    /// Empties the thread's span, but for what is still to be settled.
    pub fn take(&mut self, thread: &mut Watched, is_last: bool) {
        let (command, span) = (thread.command, &mut thread.span);
        let (running, queued, system) = (span.running.max(0), span.queued.max(0), span.system);
        (span.running, span.queued, span.system) =
            (span.running - running, span.queued - queued, 0);
        self.demand += 1e-9 * (running + queued) as f64;
        let amounts = [
            (Activity::Computing, running - system),
            (Activity::SystemCall, system),
            (Activity::WaitingForCpu, queued),
        ];
        for (activity, amount) in amounts.into_iter().filter(|(_, amount)| *amount != 0) {
            self.add(Doing::anywhere(command, activity), Priority::Worker, amount);
        }
        for (doing, period) in span.samples.drain(..) {
            let item = self.add(doing, Priority::Worker, period as i64);
            (item.is_sample, item.samples) = (true, 1);
        }
        let sightings = std::mem::take(&mut span.sightings);
        // The turns go with the blocked time, which may wait for a later look.
        let turns = if sightings.is_empty() { 0 } else { std::mem::take(&mut span.turns) };
        match (sightings.is_empty(), is_last) {
            (false, _) => self.take_seen(thread, sightings, turns),
            (true, true) => {
                *self.ledger.unseen.entry(command).or_default() += thread.span.blocked.max(0)
            }
            (true, false) => self.take_unseen(thread),
        }
    }

    fn take_seen(&mut self, thread: &mut Watched, sightings: Vec<Sighting>, turns: u64) {
        let weights = sightings.iter().map(|sighting| sighting.weight).sum::<u64>().max(1) as i64;
        let mut blocked = thread.span.blocked.max(0);
        thread.span.blocked -= blocked;
        let own = blocked.max(1) as f64;
        if let Some(unseen) = self.ledger.unseen.get_mut(&thread.command) {
            let taken = (weights - blocked).clamp(0, *unseen);
            (blocked, *unseen) = (blocked + taken, *unseen - taken);
        }
        // Each sighting that begins a wait has seen one at least.
        let begun = sightings.iter().filter(|sighting| sighting.is_new).count() as u64;
        // The rest are counted only where they tell polling from sleeping, since that is slow.
        let is_timed =
            |it: &Sighting| matches!(it.doing.activity, Activity::Sleep | Activity::Poll);
        let may_poll = |it: &Sighting| it.is_new && is_timed(it);
        let blocks = sightings.iter().any(may_poll).then(|| thread.new_blocks()).flatten();
        // Waits that outlast a look are nearly all seen, so further blocks were of another kind.
        let are_long = sightings.iter().any(|it| !it.is_new && is_timed(it));
        let blocks = blocks.unwrap_or(0).min(if are_long { 2 * begun } else { turns }).max(begun);
        let each = blocks as f64 / begun as f64 * (blocked as f64 / own).clamp(1.0, MOST_ALIKE);
        for Sighting { doing, seen, cause, weight, is_new } in sightings {
            let part = (i128::from(blocked) * i128::from(weight) / i128::from(weights)) as i64;
            let item = self.add(doing, self.team.priority(thread, doing.activity, seen), part);
            (item.samples, item.count) = (1, if is_new { each } else { 0.0 });
            let causes = &mut self.ledger.causes;
            if let Some(cause) = cause
                .filter(|cause| causes.len() < MOST_CAUSES || causes.contains_key(&(doing, *cause)))
            {
                *causes.entry((doing, cause)).or_default() += 1e-9 * part as f64;
            }
            if let Some(seen) = seen {
                let wait = Wait { node: seen.node, activity: doing.activity, object: doing.object };
                *self.stacks.times.thread(seen.slot).waits.entry(wait).or_default() += part as u64;
            }
        }
    }

    fn take_unseen(&mut self, thread: &mut Watched) {
        let blocked = thread.span.blocked.max(0);
        if blocked <= MOST_LOOKS_MISSED * self.gap {
            return self.pending += blocked;
        }
        (thread.span.blocked, thread.span.turns) = (0, 0);
        let is_stolen = thread.new_blocks().is_some_and(|blocks| blocks < FEWEST_BLOCKS);
        let activity = if is_stolen { Activity::WaitingForCpu } else { Activity::Unknown };
        self.add(Doing::anywhere(thread.command, activity), Priority::Worker, blocked);
    }

    /// For an interval of that many seconds.
    pub fn close(mut self, seconds: f64, is_last: bool) {
        let most = if is_last { 0 } else { MOST_LOOKS_MISSED * self.gap };
        for (command, unseen) in std::mem::take(&mut self.ledger.unseen) {
            let kept = unseen.min(most);
            self.add(Doing::anywhere(command, Activity::Unknown), Priority::Parent, unseen - kept);
            self.ledger.unseen.extend((kept > 0).then_some((command, kept)));
            self.pending += kept;
        }
        let Self { ledger, items, demand, pending, .. } = self;
        let mut totals = [0.0; PRIORITIES];
        for item in items.iter().filter(|item| !item.is_sample) {
            totals[item.priority as usize] += item.seconds;
        }
        let mut pending = 1e-9 * pending as f64;
        let mut room = seconds + std::mem::take(&mut ledger.held);
        let factors = totals.map(|total| {
            let given = total.min(room);
            ledger.worker_seconds +=
                if given > 0.0 && room >= 0.5 * seconds { total } else { given };
            let held = std::mem::take(&mut pending).min(room - given);
            ledger.held += held;
            room -= given + held;
            if total > 0.0 { given / total } else { 1.0 }
        });
        ledger.seconds += seconds;
        ledger.unexplained_seconds += room;

        let mut sums: HashMap<(bool, Doing), Sum> = HashMap::new();
        for item in items {
            let sum = sums.entry((item.is_sample, item.doing)).or_default();
            sum.seconds += factors[item.priority as usize] * item.seconds;
            sum.thread_seconds += item.seconds;
            (sum.count, sum.samples) = (sum.count + item.count, sum.samples + item.samples);
        }
        let spare = (1.0 - demand / (ledger.cpus * seconds)).max(0.0);
        let slice = ledger.slices.next(seconds);
        slice.unexplained_seconds += room;
        for ((is_sample, doing), mut sum) in sums {
            slice.add(doing, sum.seconds, is_sample.then_some(sum.samples));
            sum.elapsed_seconds = sum.thread_seconds.min(seconds).max(sum.seconds);
            sum.spare_cpu_seconds = spare * sum.elapsed_seconds;
            let all = if is_sample { &mut ledger.sampled } else { &mut ledger.sums };
            all.entry(doing).or_default().add(&sum, 1.0);
        }
    }
}
