//! Puts the records of perf_event, the timers and the followers in the order of time, and lets each
//! thread have its samples from one of them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::followers::Followers;
use crate::gather::Stacks;
use crate::held::Queue;
use crate::kernel::Events;
use crate::python::is_python_file;
use crate::record::{Mode, Record};
use crate::timers::Preloaded;
use crate::watch::Threads;

/// The rate falls after this much CPU time, when the shares are known to about three points.
const FAST_SECONDS: f64 = 3.0;
/// The same beside hooks, which have a cost of their own, and leave the samples less to tell.
const FAST_SECONDS_WITH_HOOKS: f64 = 0.5;
/// A program with this much time in Python has little use for perf_event's samples.
const PYTHON_SECONDS: f64 = 0.1;
/// A sample with Python frames costs about three times as much, so its rate falls sooner. It falls
/// further where stacks are deep, by a step for each so many frames.
const FAST_SECONDS_IN_PYTHON: f64 = 1.0;
const FRAMES_FOR_A_STEP: u64 = 20;
const MOST_STEPS: u64 = 4;

pub struct Sources {
    pub events: Events,
    preloaded: Option<Preloaded>,
    followers: Followers,
    /// Of the timers, and of the followers.
    queues: [Queue; 2],
    /// Of samples with Python frames.
    period: u64,
    slow_period: u64,
    /// Whether perf_event takes next to no samples, until something comes that is not Python.
    stands_by: bool,
}

impl Sources {
    pub fn new(
        events: Events,
        preloaded: Option<Preloaded>,
        [period, slow_period]: [u64; 2],
        stands_by: bool,
    ) -> Self {
        let (followers, queues) = (Followers::new(period), Default::default());
        Self { events, preloaded, followers, queues, period, slow_period, stands_by }
    }

    pub fn drain(&mut self, until: u64, stacks: &mut Stacks, threads: &mut Threads) {
        let Self { events, preloaded, followers, queues: [timed, followed], .. } = self;
        preloaded.iter_mut().for_each(|it| it.fetch(timed));
        followers.fetch(followed);
        let mut give_until =
            |time, followers: &Followers, threads: &mut Threads, stacks: &mut Stacks| {
                followed.give_until(time, |record| match record {
                    // Its thread's end has been noted.
                    Record::Sample(it) if !followers.covers(it) => {}
                    _ => threads.note(record, stacks),
                });
                timed.give_until(time, |record| match record {
                    Record::Sample(it) if it.mode == Mode::User && followers.covers(it) => {}
                    _ => threads.note(record, stacks),
                });
            };
        let mut is_needed = false;
        events.drain(until, |record| {
            give_until(record.time().unwrap_or(0), followers, threads, stacks);
            match record {
                Record::Sample(it) if stacks.is_timed(&it) || followers.covers(&it) => return,
                Record::Sample(_) => is_needed = true,
                Record::Exec { pid, name, .. } => {
                    is_needed |= !is_python_file(OsStr::from_bytes(name).as_ref());
                    followers.leave_process(pid);
                }
                Record::Ended { thread, .. } => followers.leave_thread(thread),
                _ => {}
            }
            threads.note(&record, stacks);
            if let Record::Sample(sample) = record
                && let Some((python, reach)) = stacks.unread_python().zip(stacks.reach.as_ref())
            {
                followers.follow([sample.pid, sample.thread], python, reach);
            }
        });
        give_until(until, followers, threads, stacks);
        if is_needed && self.stands_by {
            events.use_later_period();
        }
    }

    pub fn choose_rates(&mut self, stacks: &Stacks) {
        let is_late =
            stacks.seconds >= if stacks.has_hooks { FAST_SECONDS_WITH_HOOKS } else { FAST_SECONDS };
        if !self.stands_by && (is_late || stacks.python.seconds >= PYTHON_SECONDS) {
            self.events.use_later_period();
        }
        let steps = (1 + stacks.python.mean_depth() / FRAMES_FOR_A_STEP).min(MOST_STEPS);
        let period = self.slow_period * steps;
        if stacks.python.seconds >= FAST_SECONDS_IN_PYTHON && period != self.period {
            self.period = period;
            self.preloaded.iter().for_each(|it| it.set_python_period(period));
            self.followers.set_period(period);
        }
    }
}
