//! The metrics of calls that were counted, as Score-P names them.

use std::collections::BTreeMap;

use perfrig_sdk::profile::{Combine, Metric, Profile, Thread};

pub fn counted_metrics(counters: &[String]) -> Vec<Metric> {
    let own = [
        Metric::count(Metric::VISITS, "Visits", "occ"),
        Metric::time(),
        Metric::amount("min_time", "Shortest visit", "sec").combined_by(Combine::Min),
        Metric::amount("max_time", "Longest visit", "sec").combined_by(Combine::Max),
        Metric::count("bytes_sent", "Bytes sent", "bytes"),
        Metric::count("bytes_received", "Bytes received", "bytes"),
        Metric::count("io_bytes_written", "Bytes written", "bytes"),
        Metric::count("io_bytes_read", "Bytes read", "bytes"),
    ];
    own.into_iter().chain(counters.iter().map(|name| Metric::count(name, name, "#"))).collect()
}

/// The visits of one call path in one thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub visits: u64,
    /// With the callees'.
    pub seconds: f64,
    /// Both are 0 if no visit was timed.
    pub min_seconds: f64,
    pub max_seconds: f64,
    /// Bytes.
    pub sent: u64,
    pub received: u64,
}

impl Tally {
    /// The number of a counter among [`counted_metrics`].
    pub fn counter(position: usize) -> u32 {
        8 + position as u32
    }

    pub fn add(&mut self, other: Self) {
        self.visits = self.visits.saturating_add(other.visits);
        self.seconds += other.seconds;
        self.min_seconds = Combine::Min.apply(self.min_seconds, other.min_seconds);
        self.max_seconds = Combine::Max.apply(self.max_seconds, other.max_seconds);
        self.sent = self.sent.saturating_add(other.sent);
        self.received = self.received.saturating_add(other.received);
    }

    /// Gives `thread` the costs of these paths of `tree`. A path has at least its callees' time: a
    /// worker has no other in the paths to its parallel region.
    pub fn add_all(mut by_path: BTreeMap<u32, Self>, tree: &Profile, thread: &mut Thread) {
        let mut in_callees: BTreeMap<u32, f64> = BTreeMap::new();
        while let Some((path, tally)) = by_path.pop_last() {
            let inner = in_callees.remove(&path).unwrap_or(0.0);
            let seconds = tally.seconds.max(inner);
            if let Some(caller) = tree.paths[path].caller {
                *in_callees.entry(caller).or_default() += seconds;
                by_path.entry(caller).or_default();
            }
            let times =
                [tally.visits as f64, seconds - inner, tally.min_seconds, tally.max_seconds];
            (0..).zip(times).for_each(|(metric, value)| thread.add(path, metric, value));
            let first = if tree.frame_of(path).role == "file_io" { 6 } else { 4 };
            thread.add(path, first, tally.sent as f64);
            thread.add(path, first + 1, tally.received as f64);
        }
    }
}
