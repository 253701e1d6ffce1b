//! The ledger's time in the order in which it passed, in bounded memory.

use perfrig_sdk::account::Activity;

use super::thread::Doing;

const MOST_SLICES: usize = 128;
/// A list that has grown to twice this is thinned.
const KEPT: usize = 200;

/// Parts of the wall time.
#[derive(Default)]
pub struct Parts(pub Vec<(Doing, f64)>);

impl Parts {
    /// Thinning picks at even steps of the time, so every doing keeps its seconds on average.
    fn add(&mut self, part: (Doing, f64)) {
        self.0.push(part);
        if self.0.len() < 2 * KEPT {
            return;
        }
        self.0.sort_unstable_by_key(|(doing, _)| (doing.activity, doing.node));
        let step = self.seconds() / KEPT as f64;
        let (mut passed, mut picked) = (0.0, 0.0);
        self.0.retain_mut(|(_, seconds)| {
            passed += *seconds / step;
            *seconds = step * (f64::round(passed) - std::mem::replace(&mut picked, passed.round()));
            *seconds > 0.0
        });
    }

    pub fn seconds(&self) -> f64 {
        self.0.iter().map(|(_, seconds)| seconds).sum()
    }
}

/// The time in user mode, or that in the kernel.
#[derive(Default)]
pub struct OnCpu {
    pub seconds: f64,
    pub samples: Parts,
    pub sample_count: u64,
}

#[derive(Default)]
pub struct Slice {
    pub seconds: f64,
    pub user: OnCpu,
    pub kernel: OnCpu,
    pub off_cpu: Parts,
    pub unexplained_seconds: f64,
}

impl Slice {
    /// `samples` is their number, if the seconds are those of stack samples.
    pub fn add(&mut self, doing: Doing, seconds: f64, samples: Option<u64>) {
        let is_user = doing.activity == Activity::Computing;
        let on_cpu = if is_user { &mut self.user } else { &mut self.kernel };
        match samples {
            _ if seconds == 0.0 => {}
            Some(count) => {
                on_cpu.sample_count += count;
                on_cpu.samples.add((doing, seconds));
            }
            None if doing.node.is_none() && (is_user || doing.activity == Activity::SystemCall) => {
                on_cpu.seconds += seconds
            }
            None => self.off_cpu.add((doing, seconds)),
        }
    }

    fn absorb(&mut self, next: Self) {
        self.seconds += next.seconds;
        self.unexplained_seconds += next.unexplained_seconds;
        next.off_cpu.0.into_iter().for_each(|part| self.off_cpu.add(part));
        for (own, next) in [(&mut self.user, next.user), (&mut self.kernel, next.kernel)] {
            own.seconds += next.seconds;
            own.sample_count += next.sample_count;
            next.samples.0.into_iter().for_each(|part| own.samples.add(part));
        }
    }
}

#[derive(Default)]
pub struct Slices {
    pub list: Vec<Slice>,
    /// A slice takes further intervals until it is so long.
    seconds: f64,
}

impl Slices {
    /// The slice for the next interval, which has these seconds.
    pub fn next(&mut self, seconds: f64) -> &mut Slice {
        if self.list.last().is_none_or(|last| last.seconds >= self.seconds) {
            if self.list.len() == MOST_SLICES {
                self.halve();
            }
            self.list.push(Slice::default());
        }
        let last = self.list.len() - 1;
        self.list[last].seconds += seconds;
        &mut self.list[last]
    }

    fn halve(&mut self) {
        let mut old = std::mem::take(&mut self.list).into_iter();
        while let Some((mut first, second)) = old.next().zip(old.next()) {
            first.absorb(second);
            self.list.push(first);
        }
        let all: f64 = self.list.iter().map(|slice| slice.seconds).sum();
        self.seconds = 0.9 * all / self.list.len() as f64;
    }
}

#[test]
fn a_long_run_keeps_its_order_and_its_shares() {
    let mut slices = Slices::default();
    for interval in 0..20_000 {
        let slice = slices.next(0.1);
        let wait = if interval < 10_000 { Activity::Sleep } else { Activity::Lock };
        for (activity, seconds) in [(wait, 0.075), (Activity::FileRead, 0.025)] {
            slice.add(
                Doing { node: Some(interval), ..Doing::anywhere(0, activity) },
                seconds,
                None,
            );
        }
    }
    assert!((64..=128).contains(&slices.list.len()));
    for (slice, wait) in [(5, Activity::Sleep), (slices.list.len() - 5, Activity::Lock)] {
        let Slice { seconds, off_cpu: Parts(parts), .. } = &slices.list[slice];
        let waits = parts.iter().filter(|(doing, _)| doing.activity == wait);
        let share = waits.map(|part| part.1).sum::<f64>() / seconds;
        assert!(parts.len() < 2 * KEPT && (share - 0.75).abs() < 0.02, "{share}");
    }
}
