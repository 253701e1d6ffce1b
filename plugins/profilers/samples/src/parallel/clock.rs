//! From the program's ticks to nanoseconds of the raw monotonic clock, which a node's ranks share.

use std::time::SystemTime;

use perfrig_runtime::clock;
use rustix::time::ClockId;

use crate::kernel::nanoseconds;

pub struct Clock {
    uses_tsc: bool,
    /// Two moments, each in ticks and in nanoseconds.
    first: [u64; 2],
    latest: [u64; 2],
    /// By how much the clock of the samples is ahead.
    samples_ahead: i64,
}

/// One moment on two clocks. The quickest of several tries was not interrupted.
fn pair(first: impl Fn() -> u64, second: impl Fn() -> u64) -> [u64; 2] {
    let read = |_| {
        let [before, other, after] = [first(), second(), first()];
        (after.wrapping_sub(before), [before.midpoint(after), other])
    };
    (0..4).map(read).min().unwrap_or_default().1
}

fn ahead(other: impl Fn() -> u64) -> i64 {
    let [own, other] = pair(clock::nanoseconds, other);
    other.wrapping_sub(own) as i64
}

impl Clock {
    pub fn new(uses_tsc: bool) -> Self {
        let mut clock = Self { uses_tsc, first: [0; 2], latest: [0; 2], samples_ahead: 0 };
        clock.update();
        Self { first: clock.latest, ..clock }
    }

    pub fn update(&mut self) {
        self.latest = pair(|| clock::ticks(self.uses_tsc), clock::nanoseconds);
        self.samples_ahead = ahead(|| nanoseconds(ClockId::Monotonic));
    }

    fn rate(&self) -> f64 {
        let [ticks, time] =
            [0, 1].map(|clock| self.latest[clock].saturating_sub(self.first[clock]));
        if self.uses_tsc && ticks > 0 { time as f64 / ticks as f64 } else { 1.0 }
    }

    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        (ticks as f64 * self.rate()) as u64
    }

    pub fn seconds(&self, ticks: u64) -> f64 {
        1e-9 * ticks as f64 * self.rate()
    }

    pub fn time_at(&self, tick: u64) -> u64 {
        let later = tick.wrapping_sub(self.latest[0]) as i64 as f64 * self.rate();
        if self.uses_tsc { self.latest[1].saturating_add_signed(later as i64) } else { tick }
    }

    pub fn time_of_sample(&self, time: u64) -> u64 {
        time.saturating_add_signed(-self.samples_ahead)
    }

    pub fn now(&self) -> u64 {
        self.latest[1]
    }

    pub fn unix_offset() -> i64 {
        ahead(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64)
    }
}
