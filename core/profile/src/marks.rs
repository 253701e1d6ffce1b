//! The attributes by which a profile says how far its numbers can be trusted.

use std::collections::BTreeSet;

use crate::model::{Definitions, Region};
use crate::text::some_of;

/// On a region, with the value `true`: its measurement was switched off during the run, so its
/// visits and time are lower bounds.
pub const THROTTLED: &str = "perfrig::throttled";
/// On a region: it is a function of a script.
pub const INTERPRETED: &str = "perfrig::interpreted";
/// On the profile: a sentence that says what is missing, and why.
pub const INCOMPLETE: &str = "perfrig::incomplete";
/// On the profile: a sentence that says which paths are under [`COLLAPSE_REGION`].
pub const COLLAPSED: &str = "perfrig::collapsed";
/// On the profile: sentences on other limits of its numbers.
pub const CAVEATS: &str = "perfrig::caveats";
/// On the profile: what measuring one visit cost, as a decimal number.
pub const SECONDS_PER_VISIT: &str = "perfrig::seconds_per_visit";
/// On the profile: `true` or `false`, for whether a filter left out any function that was called.
pub const FILTERED: &str = "perfrig::filtered";
/// On the profile: it is made of this many stack samples. Its time is CPU time, and it has no visits.
pub const SAMPLED: &str = "perfrig::sampled";
/// On a profile with visits: this many stack samples give the time of what was not counted. The
/// regions that only they have seen are marked with [`SAMPLED`].
pub const ADDED_SAMPLES: &str = "perfrig::added_samples";
/// On a profile with visits: the positions of the processes that have only samples, as in `1,4-7`.
pub const SAMPLED_PROCESSES: &str = "perfrig::sampled_processes";
/// On a sampled profile: the CPU time that the program used and no sample stands for.
pub const MISSED_SECONDS: &str = "perfrig::missed_seconds";

/// The name of the region that stands for all call paths past a limit.
pub const COLLAPSE_REGION: &str = "COLLAPSE";
/// The name of the region that holds what POSIX threads call.
pub const THREADS: &str = "THREADS";
/// The name of the region for the time in which the program had switched recording off.
pub const RECORDING_OFF: &str = "MEASUREMENT OFF";
/// The paradigm of the regions that a program names itself.
pub const USER_PARADIGM: &str = "user";
/// The paradigm of CUDA's calls, kernels and copies.
pub const CUDA_PARADIGM: &str = "cuda";
/// The name of the region for samples in MPI whose call is not known.
pub const MPI_LIBRARY: &str = "MPI library";
/// On the root's region, as Score-P has it: the number of the program's arguments.
pub const ARGUMENT_COUNT: &str = "Score-P::ProgramArguments::numberOfArguments";

impl Definitions {
    /// The number of stack samples, if the profile is made of those.
    pub fn samples(&self) -> Option<u64> {
        self.attributes.get(SAMPLED)?.parse().ok()
    }

    /// Whether another tool than perfrig has measured it.
    pub fn is_foreign(&self) -> bool {
        !self.attributes.keys().any(|key| key.starts_with("perfrig::"))
    }

    pub fn added_samples(&self) -> Option<u64> {
        self.attributes.get(ADDED_SAMPLES)?.parse().ok()
    }

    pub fn sampled_processes(&self) -> BTreeSet<u32> {
        let list = self.attributes.get(SAMPLED_PROCESSES);
        list.and_then(|list| perfrig_machine::cpus::parse(list)).unwrap_or_default()
    }

    /// Sentences that must be shown wherever the profile's numbers are.
    pub fn caveats(&self) -> Vec<String> {
        let said = |key: &str, what: &str| Some(format!("{what}: {}", self.attributes.get(key)?));
        let throttled = self.regions.iter().filter(|region| region.is_throttled());
        let throttled: Vec<&str> = throttled.map(|region| region.name.as_str()).collect();
        let throttled = (!throttled.is_empty()).then(|| {
            let rest = if self.added_samples().is_some() {
                "time that samples did not find there"
            } else {
                "rest of the time"
            };
            format!(
                "throttled during the run: {}; those visits and times are lower bounds, \
                 and the {rest} counts as the callers' own",
                some_of(throttled.into_iter())
            )
        });
        let clustered = self.attributes.get("CLUSTERING").filter(|value| *value == "ON");
        let sampled = |count| {
            let has_visits = self.metrics.iter().any(|metric| metric.name == "visits");
            let visits =
                if has_visits { "only MPI's calls are counted" } else { "visits are not counted" };
            format!(
                "sampled: times are CPU times, estimated from {count} stack samples, and {visits}"
            )
        };
        let caveats = [
            self.samples().map(sampled),
            self.added_samples().filter(|_| self.regions.iter().any(Region::is_sampled)).map(|count| {
                format!("functions without visits have no hooks, and their CPU time is estimated from {count} stack samples")
            }),
            said(INCOMPLETE, "the profile is incomplete"),
            said(COLLAPSED, "call paths were collapsed"),
            self.attributes.get(CAVEATS).cloned(),
            throttled,
            clustered.map(|_| "iterations are stored as clusters, and are read as those".into()),
        ];
        caveats.into_iter().flatten().collect()
    }

    /// Whether any region may have had more visits than the profile shows.
    pub(crate) fn lacks_visits(&self) -> bool {
        self.attributes.contains_key(INCOMPLETE) || self.attributes.contains_key(COLLAPSED)
    }
}

impl Region {
    /// Whether it has no visits, in a profile that has some.
    pub fn is_sampled(&self) -> bool {
        self.attributes.contains_key(SAMPLED)
    }

    /// Where a script's function begins, as in `job.py:8`. Scripts use the same few names in many files.
    pub fn script_place(&self) -> Option<String> {
        let line = self.first_line.filter(|_| self.attributes.contains_key(INTERPRETED))?;
        Some(format!("{}:{line}", self.file.rsplit('/').next()?))
    }

    /// Its name, with [`Self::script_place`].
    pub fn label(&self) -> String {
        self.script_place().map_or(self.name.clone(), |place| format!("{} ({place})", self.name))
    }

    /// Whether its visits and time are only lower bounds.
    pub fn is_throttled(&self) -> bool {
        self.attributes.get(THROTTLED).is_some_and(|value| value == "true")
    }
}
