//! What the merged profile says of itself.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_machine::cpus;
use perfrig_sdk::profile::{Details, Samples};
use perfrig_settings::format::percent;

use super::ranks::{Outline, RankFile};
use crate::marks;
use crate::model::Definitions;

/// Less CPU time outside the profile is not worth a sentence.
const NOTABLE_SECONDS: f64 = 0.3;

/// As in "ranks 2-3,7". `None` for none.
pub fn name_ranks(ranks: &BTreeSet<u32>) -> Option<String> {
    let plural = if ranks.len() > 1 { "s" } else { "" };
    (!ranks.is_empty()).then(|| format!("rank{plural} {}", cpus::format(ranks)))
}

/// Says that a `share` of the CPU time has no samples. `unsampled` names what may have used it.
pub fn explain_missed_time(share: f64, unsampled: &[String]) -> String {
    let (share, causes) = (percent(share), unsampled.join(", nor of "));
    format!("{share} of the CPU time is missing, as there are no samples of {causes}")
}

/// The ranks' sentences, each once.
#[derive(Default)]
pub struct Remarks {
    incomplete: Vec<String>,
    collapsed: Vec<String>,
    pub caveats: Vec<String>,
    /// The ranks' median. `None` if no calls were counted.
    pub seconds_per_visit: Option<f64>,
    filtered: Option<bool>,
    /// Of all ranks together.
    samples: Samples,
}

impl Remarks {
    pub fn gather(ranks: &[RankFile], outlines: &[Outline], missing: Option<String>) -> Self {
        let all = || outlines.iter().map(|outline| &outline.details);
        let gather = |of: fn(&Details) -> BTreeSet<String>| {
            let mut sayers: BTreeMap<String, BTreeSet<u32>> = BTreeMap::new();
            for (file, details) in ranks.iter().zip(all()) {
                of(details)
                    .into_iter()
                    .for_each(|text| _ = sayers.entry(text).or_default().insert(file.rank));
            }
            let sentence = |(text, who): (String, BTreeSet<u32>)| match name_ranks(&who) {
                Some(some) if who.len() < ranks.len() => format!("{text} ({some})"),
                _ => text,
            };
            sayers.into_iter().map(sentence).collect::<Vec<_>>()
        };
        let exact = || all().filter_map(|details| details.exact.as_ref());
        let mut costs: Vec<f64> = exact().map(|exact| exact.seconds_per_visit).collect();
        costs.sort_by(f64::total_cmp);
        let mut remarks = Self {
            incomplete: missing.into_iter().chain(gather(|rank| rank.incomplete.clone())).collect(),
            collapsed: gather(|rank| rank.collapsed.clone()),
            caveats: gather(|rank| rank.caveats.clone()),
            seconds_per_visit: costs.get(costs.len() / 2).copied(),
            filtered: exact().filter_map(|exact| exact.filtered).max(),
            samples: Samples::default(),
        };
        for samples in all().filter_map(|details| details.samples.as_ref()) {
            remarks.samples.count = remarks.samples.count.saturating_add(samples.count);
            remarks.samples.seconds += samples.seconds;
            remarks.samples.missed_seconds += samples.missed_seconds;
        }
        let unsampled = gather(|rank| {
            rank.samples.iter().flat_map(|samples| samples.unsampled.clone()).collect()
        });
        if !unsampled.is_empty() {
            remarks.caveats.push(explain_missed_time(remarks.samples.missed_share(), &unsampled));
        }
        if remarks.seconds_per_visit.is_some() {
            remarks.name_plain_code(ranks, outlines);
        }
        remarks.check_mpi(outlines);
        remarks
    }

    pub fn has_time(&self) -> bool {
        self.seconds_per_visit.is_some() || self.samples.count >= Samples::FEWEST
    }

    /// For a run in which some calls were counted.
    fn name_plain_code(&mut self, ranks: &[RankFile], outlines: &[Outline]) {
        let those = |test: fn(&Details) -> bool| {
            let found = ranks.iter().zip(outlines).filter(|(_, outline)| test(&outline.details));
            name_ranks(&found.map(|(file, _)| file.rank).collect())
        };
        let sampled = those(|rank| rank.exact.is_none() && rank.samples.is_some());
        self.caveats.extend(sampled.map(|ranks| {
            format!("the program of {ranks} is not instrumented, so it has CPU time from samples, and no visits")
        }));
        let absent = those(|rank| rank.exact.is_none() && rank.samples.is_none());
        self.incomplete.extend(absent.map(|ranks| {
            format!("the program of {ranks} is not instrumented, and has no stack samples")
        }));
        let unsampled = outlines.iter().filter(|outline| outline.details.samples.is_none());
        let uncovered =
            unsampled.filter_map(|outline| Some(outline.details.exact.as_ref()?.uncovered_seconds));
        let uncovered: f64 = uncovered.filter(|seconds| *seconds > NOTABLE_SECONDS).sum();
        self.caveats.extend((uncovered > 0.0).then(|| {
            format!("at least {uncovered:.1} s of CPU time are missing: they went to code that is not instrumented, and there are no stack samples")
        }));
    }

    /// Compares the ranks that MPI knew with those that were measured.
    fn check_mpi(&mut self, outlines: &[Outline]) {
        let threads = outlines.iter().flat_map(|outline| &outline.threads);
        let seen: BTreeSet<_> = threads.filter_map(|thread| thread.mpi).collect();
        let Some(size) = seen.iter().map(|(_, size)| *size).max() else { return };
        // Only an instrumented program tells its rank.
        let plain = outlines
            .iter()
            .filter(|outline| outline.threads.iter().all(|thread| thread.mpi.is_none()));
        let plain = plain.filter(|outline| outline.details.exact.is_none()).count();
        let found = plain + seen.iter().filter(|(_, own_size)| *own_size == size).count();
        if size == 1 && outlines.len() > 1 {
            self.caveats.push(
                "each process ran as an MPI job of its own, so the launcher belongs to another MPI \
                 than the program; name the right one with --launcher"
                    .into(),
            );
        } else if found < size as usize && self.incomplete.is_empty() {
            self.incomplete.push(format!(
                "only {found} of {size} MPI ranks were measured; give the launcher to perfrig itself, or use -n"
            ));
        }
    }

    pub fn mark(&self, definitions: &mut Definitions) {
        let mut set = |key: &str, value: String| {
            definitions.attributes.extend((!value.is_empty()).then(|| (key.into(), value)));
        };
        set("Creator", concat!("perfrig ", env!("CARGO_PKG_VERSION")).into());
        set("CUBE_CT_AGGR", "SUM".into());
        let Samples { count, missed_seconds, .. } = self.samples;
        if let Some(seconds) = self.seconds_per_visit {
            set(marks::SECONDS_PER_VISIT, format!("{seconds:.12}"));
            set(marks::ADDED_SAMPLES, if count > 0 { count.to_string() } else { String::new() });
        } else if self.has_time() {
            set(marks::SAMPLED, count.to_string());
            set(marks::MISSED_SECONDS, format!("{missed_seconds:.6}"));
        }
        set(
            marks::FILTERED,
            self.filtered.map(|filtered| filtered.to_string()).unwrap_or_default(),
        );
        set(marks::INCOMPLETE, self.incomplete.join("; "));
        set(marks::COLLAPSED, self.collapsed.join("; "));
        set(marks::CAVEATS, self.caveats.join("; "));
    }
}
