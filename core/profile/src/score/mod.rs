//! What scorep-score computes: how much each region would add to a trace.

mod bytes;
mod table;
mod tracing;

use std::collections::BTreeMap;

use serde::Serialize;

pub(crate) use self::bytes::size_text;
pub use self::table::{Order, ScoreTable, TableOptions};
pub use self::tracing::TracedRun;
use crate::by_region::{self, ByProcess, Usage};
use crate::region_type::RegionType;
use crate::text::some_of;
use crate::{Definitions, Error, Filter, Profile, Scope};

const BUFFER_BYTES: u64 = 2 << 20;
/// Score-P cannot be given more.
const MOST_MEMORY_BYTES: u64 = u32::MAX as u64;

/// What a measurement with a filter would record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Estimate {
    pub visits: u64,
    pub visits_in_largest_process: u64,
    /// Of Score-P's trace, over all processes.
    pub trace_bytes: u64,
    /// Of the process with the largest trace.
    pub max_buffer_bytes: u64,
    /// What each process needs so that it never flushes.
    pub total_memory_bytes: u64,
    /// Whether all these are lower bounds.
    pub at_least: bool,
}

impl Estimate {
    pub fn fits_in_memory(&self) -> bool {
        self.total_memory_bytes <= MOST_MEMORY_BYTES
    }

    /// The value for `SCOREP_TOTAL_MEMORY`, or the largest valid one if that is too little.
    pub fn total_memory_setting(&self) -> String {
        size_text(self.total_memory_bytes.min(MOST_MEMORY_BYTES - (1 << 20)))
    }
}

pub fn estimate(profile: &Profile, filter: Option<&Filter>) -> Result<Estimate, Error> {
    Ok(Score::new(profile, filter, 0)?.estimate)
}

/// The figures of a region or of a group of them.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Sums {
    pub max_buffer_bytes: u64,
    pub visits: u64,
    /// Exclusive.
    pub seconds: f64,
    pub at_least: bool,
}

impl Sums {
    pub fn microseconds_per_visit(&self) -> f64 {
        if self.visits == 0 { 0.0 } else { self.seconds / self.visits as f64 * 1e6 }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct RegionScore {
    pub kind: RegionType,
    pub filtered: bool,
    pub sums: Sums,
}

/// One process's part. `f64` is exact up to nine petabytes.
#[derive(Clone, Copy, Default)]
struct Share {
    bytes: f64,
    visits: f64,
    seconds: f64,
}

impl Share {
    fn add(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.visits += other.visits;
        self.seconds += other.seconds;
    }
}

/// Regions that are added up process by process.
#[derive(Default)]
struct Group {
    processes: Vec<Share>,
    at_least: bool,
}

impl Group {
    fn add(&mut self, shares: &[Share], at_least: bool) {
        self.processes.resize(shares.len(), Share::default());
        self.processes.iter_mut().zip(shares).for_each(|(sum, share)| sum.add(*share));
        self.at_least |= at_least;
    }

    fn sums(&self) -> Sums {
        sums(&self.processes, self.at_least)
    }
}

fn sums(processes: &[Share], at_least: bool) -> Sums {
    Sums {
        max_buffer_bytes: processes.iter().map(|share| share.bytes as u64).max().unwrap_or(0),
        visits: processes.iter().map(|share| share.visits as u64).sum(),
        seconds: processes.iter().map(|share| share.seconds).sum(),
        at_least,
    }
}

type Groups = BTreeMap<RegionType, Group>;

pub struct Score<'a> {
    pub(crate) definitions: &'a Definitions,
    pub(crate) regions: Vec<RegionScore>,
    groups: Groups,
    groups_after_filter: Option<Groups>,
    pub(crate) estimate: Estimate,
}

impl<'a> Score<'a> {
    /// `counters` is the number of hardware counters that the trace is to have.
    pub fn new(
        profile: &'a Profile,
        filter: Option<&Filter>,
        counters: u32,
    ) -> Result<Self, Error> {
        let definitions = profile.definitions();
        let typed = definitions.regions.iter().zip(RegionType::of_all(definitions));
        let regions = typed.map(|(region, kind)| RegionScore {
            kind,
            filtered: filter.is_some_and(|filter| filter.excludes_region(region)),
            sums: Sums::default(),
        });
        let mut regions: Vec<RegionScore> = regions.collect();
        let (mut groups, mut after) = (Groups::new(), Groups::new());
        let lacks_visits = definitions.lacks_visits();
        shares_by_region(profile, counters, |id, shares| {
            let at_least = lacks_visits || definitions.regions[id].is_throttled();
            let RegionScore { kind, filtered, .. } = regions[id];
            regions[id].sums = sums(shares, at_least);
            let add = |groups: &mut Groups, kinds: &[RegionType]| {
                kinds
                    .iter()
                    .for_each(|kind| groups.entry(*kind).or_default().add(shares, at_least));
            };
            add(&mut groups, &[RegionType::All, kind]);
            match filtered {
                true => add(&mut after, &[RegionType::Filtered]),
                false => add(&mut after, &[RegionType::All, kind]),
            }
        })?;
        let estimate = estimate_of(after.entry(RegionType::All).or_default(), definitions);
        let groups_after_filter = filter.map(|_| after);
        Ok(Self { definitions, regions, groups, groups_after_filter, estimate })
    }

    /// Those of the profile, and what the estimate leaves out.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = self.definitions.caveats();
        let uncounted =
            self.definitions.regions.iter().zip(&self.regions).filter(|(region, score)| {
                (score.sums.visits > 0 || score.sums.seconds > 0.0)
                    && bytes::has_uncounted_events(region)
            });
        let names: Vec<&str> = uncounted.map(|(region, _)| region.name.as_str()).collect();
        if !names.is_empty() {
            caveats.push(format!(
                "the sizes are lower than scorep-score's: they leave out the events of I/O, \
                 one-sided communication and samples in {}",
                some_of(names.into_iter())
            ));
        }
        caveats
    }

    pub(crate) fn all(&self) -> Sums {
        self.groups.get(&RegionType::All).map(Group::sums).unwrap_or_default()
    }
}

fn shares_by_region(
    profile: &Profile,
    counters: u32,
    finish: impl FnMut(usize, &[Share]),
) -> Result<(), Error> {
    let definitions = profile.definitions();
    let bytes_per_visit = bytes::per_visit(definitions, counters);
    let mut usage = Usage::new(profile)?;
    let mut hits = profile.numbers("hits", Scope::Exclusive).ok();
    let [mut of_visits, mut of_time, mut of_hits] = [(); 3].map(|()| ByProcess::new(definitions));
    let add = |path: usize, shares: &mut [Share]| {
        let (visits, time) = usage.visits_and_time(path)?;
        let (visits, time) = (of_visits.sums(visits), of_time.sums(time));
        let hits = hits.as_mut().map(|hits| hits.row(path)).transpose()?;
        let hits = hits.map_or(visits, |hits| of_hits.sums(hits.numbers()));
        let bytes = bytes_per_visit[path] as f64;
        for ((share, &visits), (&seconds, &hits)) in
            shares.iter_mut().zip(visits).zip(time.iter().zip(hits))
        {
            // scorep-score drops the time of a path that a process never entered.
            if visits > 0.0 || hits > 0.0 {
                share.add(Share { bytes: visits * bytes, visits, seconds });
            }
        }
        Ok(())
    };
    by_region::fold(definitions, definitions.processes.len(), add, finish)
}

/// In one process, of those whose names begin so.
fn most_threads(definitions: &Definitions, name: &str) -> u64 {
    let mut threads = vec![0u64; definitions.processes.len()];
    let named = definitions.locations.iter().filter(|location| location.name.starts_with(name));
    named.for_each(|location| threads[location.process] += 1);
    threads.into_iter().max().unwrap_or(0)
}

fn estimate_of(kept: &Group, definitions: &Definitions) -> Estimate {
    let thread_buffers = BUFFER_BYTES * most_threads(definitions, "");
    let Sums { max_buffer_bytes, visits, at_least, .. } = kept.sums();
    let largest = kept.processes.iter().map(|share| share.visits as u64).max();
    Estimate {
        visits,
        visits_in_largest_process: largest.unwrap_or(0),
        trace_bytes: kept.processes.iter().map(|share| share.bytes).sum::<f64>() as u64,
        max_buffer_bytes,
        total_memory_bytes: max_buffer_bytes.max(BUFFER_BYTES).saturating_add(thread_buffers),
        at_least,
    }
}
