//! Adds up the calls and times of kernels and copies, and puts them on the timeline.

use std::collections::BTreeMap;
use std::ops::Range;

use perfrig_sdk::account::GpuWork;
use perfrig_sdk::{Breakdown, Column, Context, Metric, Result, Results, Scope, Timeline};

use super::busy::Busy;
use super::log::{Log, Record};
use super::nvtx::Ranges;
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
    /// By GPU: with kernels, and with kernels or copies.
    busy: BTreeMap<u32, [Busy; 2]>,
    ranges: Ranges,
    spans: Spans,
    first_process: Option<u32>,
}

#[derive(Default)]
struct Spans {
    timeline: Option<Timeline>,
    is_cut: bool,
}

impl Spans {
    fn add(&mut self, track: &str, name: &str, time: Range<u64>) {
        if let Some(timeline) = self.timeline.as_mut().filter(|_| !self.is_cut) {
            self.is_cut = timeline.room() == 0 || timeline.span(track, name, time).is_err();
        }
    }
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
        match (letter, &numbers[..]) {
            ('t', &[thread, start, end, range]) if start <= end => {
                self.ranges.add_visit(range, end - start);
                let name = self.log.ranges.get(&range).map_or("", |(_, name)| name);
                self.spans.add(&format!("NVTX, thread {thread}"), name, start..end);
            }
            ('k' | 'c' | 'm', &[device, stream, start, end, which, bytes, range]) => {
                let gpu = self.log.number_on_node(process, device as u32);
                let kind = if letter == 'm' { "Fill" } else { direction(which) };
                let (sum, name) = match letter {
                    'k' => (self.kernels.entry((gpu, which)).or_default(), self.log.name(which)),
                    _ => (self.copies.entry((gpu, kind)).or_default(), kind),
                };
                let nanoseconds = end.checked_sub(start).filter(|_| start > 0);
                sum.add(Sum { calls: 1, bytes, nanoseconds: nanoseconds.unwrap_or(0) });
                let Some(nanoseconds) = nanoseconds else { return self.untimed += 1 };
                self.ranges.add_work(range, nanoseconds);
                let [kernels, all] = self.busy.entry(gpu).or_default();
                all.add(start..end);
                if letter == 'k' {
                    kernels.add(start..end);
                }
                let mut track = format!("GPU{gpu}, stream {stream}");
                if *self.first_process.get_or_insert(process) != process {
                    track += &format!(" of process {process}");
                }
                self.spans.add(&track, name, start..end);
            }
            _ => {}
        }
    }

    /// A copy counts only while no kernel runs on its GPU.
    fn metrics(&self) -> [Metric; 3] {
        let [kernels, all] = [0, 1]
            .map(|at| self.busy.values().map(|it| it[at].nanoseconds as f64 / 1e9).sum::<f64>());
        let most = self.busy.values().map(|[kernels, _]| kernels.nanoseconds).max().unwrap_or(0);
        [
            (GpuWork::KERNEL_TIME, kernels),
            (GpuWork::MOST_KERNEL_TIME, most as f64 / 1e9),
            (GpuWork::COPY_TIME, all - kernels),
        ]
        .map(|(name, seconds)| Metric::new(name, seconds, "s", Scope::Task))
    }

    fn breakdowns(&self) -> [Breakdown; 3] {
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
        [kernels, copies, self.ranges.breakdown(&self.log)]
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
        injection.serve_nvtx(context);
        let spans = Spans { timeline, is_cut: false };
        let tally = Tally { log: Log::new(context.path("/")), spans, ..Tally::default() };
        Ok(Self { injection, tally })
    }

    pub fn catch_up(&mut self) {
        self.injection.drain(|line| self.tally.take(line));
    }

    pub fn finish(mut self, results: &mut Results) {
        self.catch_up();
        let Tally { log, untimed, spans, .. } = &self.tally;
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
        if spans.is_cut {
            results
                .remarks
                .warn("the timeline lacks the later kernels and copies; raise --trace-size");
        }
        if caveats.is_empty() && !self.tally.busy.is_empty() {
            results.metrics.extend(self.tally.metrics());
        }
        let mut breakdowns = Vec::from(self.tally.breakdowns());
        breakdowns.retain(|breakdown| !breakdown.items.is_empty());
        if breakdowns.is_empty() && failure.is_none() {
            caveats.iter().for_each(|caveat| {
                results.remarks.note(format!("No GPU kernel was seen, {caveat}."))
            });
        }
        breakdowns.iter_mut().for_each(|breakdown| breakdown.caveats.extend(caveats.clone()));
        results.breakdowns.extend(breakdowns);
    }
}
