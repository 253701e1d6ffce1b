//! Lets groups take turns on the counters.

use std::time::{Duration, Instant};

use perfrig_machine::topology::online;
use perfrig_sdk::wire::Connection;
use perfrig_sdk::{Count, Group, Remarks, Result, Target, Usage};

use crate::{Missed, MissedMeter};

/// When the groups change.
pub struct Turns {
    /// Counting ends after this time, if the program has not.
    pub duration: Option<Duration>,
    /// How long each group counts before the next.
    pub turn: Duration,
    /// Whether the counts are reported after each turn.
    pub timeline: bool,
}

/// A group's counts since the start, and the time for which it had its turn.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub counts: Vec<Count>,
    pub seconds: f64,
    /// Why counting has ended early, if it has.
    pub failure: Option<String>,
    /// In a timeline, what its latest turn has missed of the program.
    pub missed_in_turn: Missed,
}

pub struct Counted {
    /// By group.
    pub tallies: Vec<Tally>,
    pub missed: Missed,
    pub remarks: Remarks,
    /// The program's, or that of the signal that has ended a count without one.
    pub status: u8,
}

#[derive(Default)]
struct Watcher {
    /// `None` once it has failed.
    backend: Option<Connection>,
    tally: Tally,
    since: Option<Instant>,
    /// The time between its turns, and the end of the last one.
    pauses: Duration,
    stopped: Option<Instant>,
}

impl Watcher {
    fn call<T>(&mut self, call: impl FnOnce(&mut Connection) -> Result<T>) -> Option<T> {
        let failed = |why: perfrig_sdk::Error| {
            (self.tally.failure, self.tally.counts) = (Some(why.to_string()), Vec::new());
        };
        let answer = call(self.backend.as_mut()?).map_err(failed).ok();
        self.backend.take_if(|_| answer.is_none());
        answer
    }

    /// A call goes round all CPUs, so its middle is the best guess for any one of them.
    fn timed(&mut self, call: impl FnOnce(&mut Self)) -> Instant {
        let before = Instant::now();
        call(self);
        before + before.elapsed() / 2
    }

    fn start(&mut self) {
        self.since = Some(self.timed(|this| _ = this.call(|backend| backend.set_counting(true))));
        self.pauses += self.stopped.take().map_or(Duration::ZERO, |end| end.elapsed());
    }

    fn stop(&mut self) {
        if let Some(since) = self.since.take() {
            let now = self.timed(|this| _ = this.call(|backend| backend.set_counting(false)));
            self.tally.seconds += (now - since).as_secs_f64();
            self.stopped = Some(now);
            self.read();
        }
    }

    fn read(&mut self) {
        let now = self.timed(|this| {
            this.tally.counts = this.call(Connection::read).unwrap_or_default();
        });
        if let Some(since) = &mut self.since {
            self.tally.seconds += (now - std::mem::replace(since, now)).as_secs_f64();
        }
    }
}

pub struct Rotation {
    watchers: Vec<Watcher>,
    remarks: Remarks,
    start: Instant,
    meter: Option<MissedMeter>,
    reaped: Box<dyn Fn() -> Usage + Send>,
    /// Set if counting has ended before the program.
    missed: Option<Missed>,
}

impl Rotation {
    /// The first group counts from now on. Each has an opened backend of its own. `reaped` gives
    /// what the program's ended processes have used.
    pub fn start<'a>(
        groups: impl Iterator<Item = (&'a Group, Result<Connection>)>,
        mut target: Target,
        reaped: Box<dyn Fn() -> Usage + Send>,
    ) -> Self {
        let (mut watchers, mut remarks) = (Vec::new(), Remarks::default());
        for (group, backend) in groups {
            target.from_exec = watchers.is_empty();
            let watch = |mut backend: Connection| {
                backend.watch(group.clone(), target.clone())?;
                remarks.merge(std::mem::take(&mut backend.remarks));
                Ok(backend)
            };
            let mut watcher = Watcher::default();
            match backend.and_then(watch) {
                Ok(backend) => watcher.backend = Some(backend),
                Err(why) => watcher.tally.failure = Some(why.to_string()),
            }
            watchers.push(watcher);
        }
        let is_measured = |cpu: &u32| target.cpus.contains(cpu);
        let has_all = online("/".as_ref()).is_ok_and(|all| all.iter().all(is_measured));
        let meter = (target.pid.filter(|_| !watchers.is_empty()))
            .and_then(|pid| MissedMeter::follow(pid, (!has_all).then_some(&target.cpus)));
        watchers.iter_mut().take(1).for_each(Watcher::start);
        Self { watchers, remarks, start: Instant::now(), meter, reaped, missed: None }
    }

    /// `wait` sleeps for at most the given time, and says whether counting is to end.
    pub fn follow(
        &mut self,
        turns: &Turns,
        report: &mut (dyn FnMut(usize, f64, &Tally) + Send),
        wait: impl Fn(Duration) -> bool,
    ) {
        let (count, end) = (self.watchers.len(), turns.duration.unwrap_or(Duration::MAX));
        for current in (0..count).cycle() {
            // Moments that were missed are skipped.
            let number = self.start.elapsed().div_duration_f64(turns.turn).floor() + 1.0;
            let due = turns.turn.mul_f64(number).min(end);
            let mut is_over = due == end;
            while let Some(left) = due.checked_sub(self.start.elapsed()) {
                if wait(left) {
                    is_over = true;
                    break;
                }
            }
            if is_over || count > 1 {
                self.watchers[current].stop();
            } else if turns.timeline {
                self.watchers[current].read();
            }
            if !is_over && count > 1 {
                self.watchers[(current + 1) % count].start();
            }
            if let Some(meter) = &mut self.meter {
                let reaped = (self.reaped)();
                if turns.timeline {
                    self.watchers[current].tally.missed_in_turn = meter.missed_in_interval(reaped);
                }
                self.missed = (self.start.elapsed() >= end).then(|| meter.missed_so_far(reaped));
            }
            if turns.timeline {
                report(current, self.start.elapsed().as_secs_f64(), &self.watchers[current].tally);
            }
            if is_over {
                return;
            }
        }
    }

    /// Gives the group the counters, if another has them.
    pub fn switch_to(&mut self, group: usize) {
        if self.watchers.get(group).is_some_and(|watcher| watcher.since.is_none()) {
            self.watchers.iter_mut().for_each(Watcher::stop);
            self.watchers[group].start();
        }
    }

    /// One CPU's counts of a group, and the time for which other groups have interrupted it.
    pub fn read_cpu(
        &mut self,
        group: usize,
        cpu: u32,
        shared: bool,
    ) -> Option<(Vec<Count>, Duration)> {
        let watcher = self.watchers.get_mut(group)?;
        let paused = watcher.pauses + watcher.stopped.map_or(Duration::ZERO, |end| end.elapsed());
        Some((watcher.call(|backend| backend.read_cpu(cpu, shared))?, paused))
    }

    pub fn finish(mut self, status: u8) -> Counted {
        self.watchers.iter_mut().for_each(Watcher::stop);
        let tallies = self.watchers.into_iter().map(|watcher| watcher.tally).collect();
        let in_all = || Some(self.meter.as_ref()?.missed(&(self.reaped)()));
        let missed = self.missed.or_else(in_all).unwrap_or_default();
        Counted { tallies, missed, remarks: self.remarks, status }
    }
}
