//! Adds up the calls and times of kernels and copies, and puts them on the timeline.

use std::collections::BTreeMap;

use perfrig_sdk::{Breakdown, Column, Context, Result, Results, Timeline};

use super::log::{Log, Record};
use super::{Cupti, Injection};

/// For each rank. The rest are added up in one item for each GPU.
const MOST_KERNELS: usize = 200;

#[derive(Clone, Copy, Default)]
struct Sum {
    calls: u64,
    bytes: u64,
    nanoseconds: u64,
}

/// By GPU and name.
type Sums<Name> = BTreeMap<(u32, Name), Sum>;

#[derive(Default)]
struct Tally {
    log: Log,
    kernels: Sums<u64>,
    copies: Sums<&'static str>,
    untimed: u64,
    timeline: Option<Timeline>,
    is_cut: bool,
    first_process: Option<u32>,
}

pub struct Kernels {
    injection: Injection,
    tally: Tally,
}

/// CUDA's arrays lie in the device's memory.
fn direction(kind: u64) -> &'static str {
    match kind {
        1 | 3 => "Host to device",
        2 | 4 => "Device to host",
        5..=8 => "Within the device",
        9 => "Host to host",
        10 => "Device to device",
        _ => "Other copies",
    }
}

impl Sum {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.nanoseconds = self.nanoseconds.saturating_add(other.nanoseconds);
    }
}

impl Tally {
    fn take(&mut self, line: &str) {
        let Some(Record { letter, process, numbers }) = self.log.take(line) else { return };
        let [device, stream, start, end, which, ref rest @ ..] = numbers[..] else { return };
        let gpu = self.log.number_on_node(process, device as u32);
        let (sum, name) = match letter {
            'k' => (self.kernels.entry((gpu, which)).or_default(), self.log.name(which)),
            'c' => (self.copies.entry((gpu, direction(which))).or_default(), direction(which)),
            _ => return,
        };
        let nanoseconds = end.checked_sub(start).filter(|_| start > 0);
        let bytes = rest.first().copied().unwrap_or(0);
        sum.add(Sum { calls: 1, bytes, nanoseconds: nanoseconds.unwrap_or(0) });
        self.untimed += u64::from(nanoseconds.is_none());
        if let Some(timeline) =
            self.timeline.as_mut().filter(|_| nanoseconds.is_some() && !self.is_cut)
        {
            let mut track = format!("GPU{gpu}, stream {stream}");
            if *self.first_process.get_or_insert(process) != process {
                track += &format!(" of process {process}");
            }
            self.is_cut = timeline.room() == 0 || timeline.span(&track, name, start..end).is_err();
        }
    }

    fn breakdowns(&self) -> [Breakdown; 2] {
        let calls = || Column::total("Calls", "", "").integer();
        let time = || Column::total("Time", "s", "On the GPU");
        let bytes = Column::total("Bytes", "B", "").integer();
        let mut kernels = Breakdown::new("GPU kernels", [calls(), time()]);
        let mut copies = Breakdown::new("GPU copies", [calls(), bytes, time()]);
        let values = |sum: &Sum| {
            [sum.calls as f64, sum.bytes as f64, sum.nanoseconds as f64 / 1e9].map(Some)
        };

        let named = self.kernels.iter().map(|(key, sum)| ((key.0, self.log.name(key.1)), *sum));
        let (mut named, mut others) = (by_time(named), Sums::new());
        for ((gpu, _), sum) in named.split_off(named.len().min(MOST_KERNELS)) {
            others.entry((gpu, "(other kernels)")).or_default().add(sum);
        }
        for ((gpu, name), sum) in named.into_iter().chain(others) {
            let [calls, _, time] = values(&sum);
            kernels.add(name, Some(gpu), vec![calls, time]);
        }
        for ((gpu, name), sum) in by_time(self.copies.clone()) {
            copies.add(name, Some(gpu), values(&sum).into());
        }
        [kernels, copies]
    }
}

fn by_time<Key>(sums: impl IntoIterator<Item = (Key, Sum)>) -> Vec<(Key, Sum)> {
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, sum)| std::cmp::Reverse(sum.nanoseconds));
    sums
}

impl Kernels {
    pub const WHAT: &str = "the times of GPU kernels and copies";

    pub fn start(context: &mut Context, timeline: Option<Timeline>) -> Result<Self> {
        let cupti = Cupti::locate(context)?;
        let mut injection = Injection::prepare(context)?;
        injection.order(&cupti, &[], &[])?;
        let tally = Tally { log: Log::new(context.path("/")), timeline, ..Tally::default() };
        Ok(Self { injection, tally })
    }

    pub fn catch_up(&mut self) {
        self.injection.drain(|line| self.tally.take(line));
    }

    pub fn finish(mut self, results: &mut Results) {
        self.catch_up();
        let Tally { log, untimed, is_cut, .. } = &self.tally;
        let mut caveats = log.gaps(true);
        for why in log.failures().map(|(_, _, why)| why.clone()).chain(log.silence()) {
            results.remarks.unavailable(Self::WHAT, &why);
        }
        let failure = log.failures().next().map(|(_, _, why)| why.reason());
        caveats.extend(failure.map(|reason| format!("a lower bound: {reason}")));
        if *untimed > 0 {
            caveats
                .push(format!("the time is a lower bound: {untimed} kernels or copies have none"));
        }
        if *is_cut {
            results
                .remarks
                .warn("the timeline lacks the later kernels and copies; raise --trace-size");
        }
        let mut breakdowns = Vec::from(self.tally.breakdowns());
        breakdowns.retain(|breakdown| !breakdown.items.is_empty());
        if breakdowns.is_empty() && failure.is_none() {
            caveats.iter().for_each(|caveat| {
                results.remarks.note(format!("No GPU kernel was seen, {caveat}."))
            });
        }
        breakdowns.iter_mut().for_each(|breakdown| breakdown.caveats.clone_from(&caveats));
        results.breakdowns.extend(breakdowns);
    }
}
