//! What measuring each region adds to the run time. Where the profile leaves doubt, this errs
//! towards more overhead.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use crate::by_region::{self, Usage};
use crate::region_type::RegionType;
use crate::text::{at_least, duration, rounded};
use crate::{Definitions, Error, Metric, Profile, Region, Scope, marks};

/// Score-P's cost, for a profile that does not state one.
const ASSUMED_SECONDS_PER_VISIT: f64 = 70e-9;
/// Visits cost more in a real program, whose caches are cold, than in a calibration. Were too
/// little taken off the measured time, a budget would be a share of the overhead itself.
const MARGIN: f64 = 1.5;

/// A prediction for a measurement with some filter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Overhead {
    /// What the visits add to the wall time.
    pub seconds: f64,
    /// The wall time without any overhead.
    pub run_seconds: f64,
    /// The first as a fraction of the second. None if the profile is all overhead.
    pub fraction: Option<f64>,
    pub seconds_per_visit: f64,
    /// False if the cost of a visit is assumed, as for a profile by Score-P.
    pub calibrated: bool,
    /// Whether it rests on visits that are lower bounds.
    pub at_least: bool,
}

impl Overhead {
    /// That of the measurement that gave the profile.
    pub fn of(profile: &Profile) -> Result<Self, Error> {
        Ok(Costs::new(profile)?.predict(|_| false))
    }

    /// Where the figures come from.
    pub(crate) fn basis(&self) -> String {
        format!(
            "a visit costs {} ({}), and the run would take about {} unmeasured",
            duration(self.seconds_per_visit),
            if self.calibrated { "calibrated" } else { "assumed for Score-P" },
            duration(self.run_seconds)
        )
    }
}

/// `1.2% (3.4 ms)`, or `at least ...`. A tiny share has no digits that anybody needs.
impl Display for Overhead {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (at_least, time) = (at_least(self.at_least), duration(self.seconds));
        match self.fraction {
            Some(fraction) if fraction >= 1e-4 || (fraction == 0.0 && !self.at_least) => {
                write!(out, "{at_least}{}% ({time})", rounded(100.0 * fraction))
            }
            Some(_) if self.at_least => write!(out, "under 0.01% for the counted calls ({time})"),
            Some(_) => write!(out, "under 0.01% ({time})"),
            None => write!(out, "{at_least}{time}"),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct RegionCost {
    pub visits: u64,
    /// What they add to the wall time.
    pub seconds: f64,
    /// Its exclusive time on all threads, less all that may be overhead.
    pub work_seconds: f64,
}

pub(crate) struct Costs<'a> {
    definitions: &'a Definitions,
    pub regions: Vec<RegionCost>,
    pub run_seconds: f64,
    calibrated: Option<f64>,
}

/// None if the profile does not say.
pub(crate) fn calibrated_cost(profile: &Profile) -> Result<Option<f64>, Error> {
    let text = profile.definitions().attributes.get(marks::SECONDS_PER_VISIT);
    let parse = |text: &String| {
        let seconds = text.parse().ok().filter(|seconds| (0.0..1.0).contains(seconds));
        seconds.ok_or_else(|| profile.damaged(format!("'{text}' is not the cost of a visit")))
    };
    text.map(parse).transpose()
}

impl<'a> Costs<'a> {
    pub fn new(profile: &'a Profile) -> Result<Self, Error> {
        let definitions = profile.definitions();
        let Definitions { call_paths, locations, .. } = definitions;
        let calibrated = calibrated_cost(profile)?;
        let per_visit = calibrated.unwrap_or(ASSUMED_SECONDS_PER_VISIT);
        let threads = Threads::new(profile)?;
        let mut regions = vec![RegionCost::default(); definitions.regions.len()];
        let mut work = vec![0.0; regions.len()];
        let mut usage = Usage::new(profile)?;
        let add = |id: usize, sums: &mut [f64]| {
            let (visits, time) = usage.visits_and_time(id)?;
            sums.iter_mut().zip(visits).for_each(|(sum, visits)| *sum += visits);
            // The cost is split between caller and callee in unknown parts, so both bear it all.
            let cost = MARGIN * per_visit * by_region::sum(visits);
            work[call_paths[id].region] += by_region::sum(time) - cost;
            if let Some(parent) = call_paths[id].parent {
                work[call_paths[parent].region] -= cost;
            }
            Ok(())
        };
        by_region::fold(definitions, locations.len(), add, |id, visits| {
            regions[id].visits = visits.iter().sum::<f64>() as u64;
            regions[id].seconds = per_visit * threads.visits_in_sequence(visits);
        })?;
        regions.iter_mut().zip(work).for_each(|(region, work)| region.work_seconds = work.max(0.0));

        let overhead: f64 = regions.iter().map(|region| region.seconds).sum();
        // Where overhead dominates, the difference says little, but work that is plain to see does.
        let working =
            definitions.regions.iter().zip(&regions).filter(|(region, _)| !may_wait(region));
        let work: f64 = working.map(|(_, cost)| cost.work_seconds).sum();
        let run_seconds =
            (threads.wall_seconds - MARGIN * overhead).max(work / locations.len() as f64);
        Ok(Self { definitions, regions, run_seconds, calibrated })
    }

    pub fn predict(&self, excludes: impl Fn(&Region) -> bool) -> Overhead {
        let (mut seconds, mut at_least) = (0.0, self.definitions.lacks_visits());
        for (region, cost) in self.definitions.regions.iter().zip(&self.regions) {
            if cost.visits > 0 && !excludes(region) {
                seconds += cost.seconds;
                at_least |= region.is_throttled();
            }
        }
        Overhead {
            seconds,
            run_seconds: self.run_seconds,
            fraction: (self.run_seconds > 0.0).then(|| seconds / self.run_seconds),
            seconds_per_visit: self.calibrated.unwrap_or(ASSUMED_SECONDS_PER_VISIT),
            calibrated: self.calibrated.is_some(),
            at_least,
        }
    }
}

/// Time in such a region may be another thread's overhead.
fn may_wait(region: &Region) -> bool {
    match RegionType::of(region) {
        RegionType::OpenMp => region.role != "loop",
        kind => kind != RegionType::User,
    }
}

/// Which visits happen one after another, and which side by side.
struct Threads {
    wall_seconds: f64,
    /// Each process's POSIX threads, and how many of them run at a time on average. Unlike an
    /// OpenMP team, they may be short-lived and follow one another.
    pools: Vec<(Vec<usize>, f64)>,
}

impl Threads {
    fn new(profile: &Profile) -> Result<Self, Error> {
        let Definitions { processes, locations, .. } = profile.definitions();
        let mut time = profile.numbers(Metric::TIME, Scope::Inclusive)?;
        let mut seconds = vec![0.0; locations.len()];
        for root in profile.tree().roots() {
            let row = time.row(root)?;
            seconds.iter_mut().zip(row.numbers()).for_each(|(sum, root)| *sum += root);
        }
        let wall_seconds = seconds.iter().copied().fold(0.0, f64::max);
        let mut pools = vec![(Vec::new(), 0.0); processes.len()];
        let is_posix = |id: &usize| locations[*id].name.starts_with("Pthread");
        for id in (0..locations.len()).filter(is_posix) {
            let (members, running) = &mut pools[locations[id].process];
            members.push(id);
            *running += seconds[id] / wall_seconds;
        }
        pools.retain(|(members, _)| !members.is_empty());
        Ok(Self { wall_seconds, pools })
    }

    /// Ranks and threads wait for each other, so the busiest one sets the pace.
    fn visits_in_sequence(&self, visits: &[f64]) -> f64 {
        let in_pool = |(members, running): &(Vec<usize>, f64)| {
            members.iter().map(|at| visits[*at]).sum::<f64>() / running.max(1.0)
        };
        visits.iter().copied().chain(self.pools.iter().map(in_pool)).fold(0.0, f64::max)
    }
}

#[test]
fn a_tiny_overhead_is_said_to_be_so() {
    let text = |seconds, at_least| {
        let (fraction, seconds_per_visit) = (Some(seconds), 1e-8);
        Overhead {
            seconds,
            run_seconds: 1.0,
            fraction,
            seconds_per_visit,
            calibrated: true,
            at_least,
        }
        .to_string()
    };
    assert_eq!(text(0.012, true), "at least 1.2% (12 ms)");
    assert_eq!(text(8.25e-7, false), "under 0.01% (825 ns)");
    assert_eq!(text(8.25e-7, true), "under 0.01% for the counted calls (825 ns)");
}
