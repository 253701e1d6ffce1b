//! What the threads do while the program runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use perfrig_sdk::Result;
use perfrig_sdk::wire::{Connection, Tick};

use crate::process::Accounts;
use crate::record::{Entry, Event, Recorder};

/// Polls begin this far apart, and spread out as the program gets older.
const FIRST_POLL: Duration = Duration::from_millis(10);
/// How much of the counters, and of the rows, is lost at most if perfrig is killed.
const READ_COUNTERS_EVERY: Duration = Duration::from_secs(4);
const FLUSH_EVERY: Duration = Duration::from_secs(1);
/// Just after the samples of a whole second.
const FIRST_FLUSH: Duration = Duration::from_millis(20);

/// What the threads of a pass share.
pub struct Shared {
    pub recorder: Arc<Recorder>,
    pub accounts: Arc<Accounts>,
    ended: Mutex<bool>,
    wake: Condvar,
}

impl Shared {
    pub fn new(recorder: Arc<Recorder>, accounts: Arc<Accounts>) -> Self {
        Self { recorder, accounts, ended: Mutex::new(false), wake: Condvar::new() }
    }

    pub fn end(&self) {
        *self.ended.lock() = true;
        self.wake.notify_all();
    }

    /// False if the program has ended instead.
    fn sleep_until(&self, deadline: Instant) -> bool {
        let mut ended = self.ended.lock();
        self.wake.wait_while_until(&mut ended, |ended| !*ended, deadline);
        !*ended
    }

    pub fn record_remarks(&self, slot: u16, connection: &mut Connection) {
        let remarks = std::mem::take(&mut connection.remarks);
        if remarks != Default::default() {
            self.recorder.event(Event::Remarks { slot, remarks });
        }
    }
}

/// When one source is called.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub start: Instant,
    pub first_sample: Instant,
    pub interval: Duration,
    pub poll_every: Option<Duration>,
}

/// The first multiple of `interval` after `age`. Moments that were missed are skipped.
fn next_multiple(age: Duration, interval: Duration) -> Duration {
    interval.mul_f64((age.div_duration_f64(interval) + 1e-6).floor() + 1.0)
}

/// Samples a source until the program has ended, and once more.
pub fn sample(shared: &Shared, slot: u16, when: Schedule, source: &mut Connection) -> Result<()> {
    let mut previous = when.first_sample;
    loop {
        let age = when.start.elapsed();
        let sample_at = next_multiple(age, when.interval);
        let gap = when.poll_every.map(|longest| age.min(longest).max(FIRST_POLL));
        let poll_at = gap.filter(|gap| age + gap.mul_f64(1.25) < sample_at).map(|gap| age + gap);
        let last = !shared.sleep_until(when.start + poll_at.unwrap_or(sample_at));
        shared.accounts.apart(|| -> Result<()> {
            let now = Instant::now();
            let seconds = (now - previous).as_secs_f64();
            if poll_at.is_some() && !last {
                return source.poll(seconds);
            }
            let tick = Tick { first: false, last, seconds, reaped: shared.accounts.reaped() };
            let (time, rows) = ((now - when.start).as_secs_f64(), source.sample(tick)?);
            shared.recorder.add(Entry::Rows { slot, time, last, rows });
            previous = now;
            Ok(())
        })?;
        shared.record_remarks(slot, source);
        if last {
            return Ok(());
        }
    }
}

/// Reads a backend until the program has ended, and once more.
pub fn count(shared: &Shared, slot: u16, start: Instant, backend: &mut Connection) -> Result<()> {
    loop {
        let age = start.elapsed();
        let every = if age < READ_COUNTERS_EVERY { FLUSH_EVERY } else { READ_COUNTERS_EVERY };
        let last = !shared.sleep_until(start + next_multiple(age, every));
        let counts = shared.accounts.apart(|| backend.read())?;
        let time = start.elapsed().as_secs_f64();
        shared.recorder.event(Event::Counts { slot, time, counts, last });
        if last {
            return Ok(());
        }
    }
}

/// Keeps the journal up to date until the program has ended.
pub fn flush(shared: &Shared, start: Instant) {
    let mut next = Duration::ZERO;
    while shared.sleep_until(start + next + FIRST_FLUSH) {
        shared.recorder.event(Event::Alive { time: start.elapsed().as_secs_f64() });
        shared.accounts.apart(|| shared.recorder.flush_or_warn());
        next = next_multiple(start.elapsed(), FLUSH_EVERY);
    }
}
