//! What the merged profile says of itself.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_machine::cpus;

use super::RankFile;
use crate::rank::{Details, RankSamples};

/// The ranks' sentences, each once.
pub struct Remarks {
    pub incomplete: Vec<String>,
    pub collapsed: Vec<String>,
    pub caveats: Vec<String>,
    pub seconds_per_visit: f64,
    /// Of all ranks together.
    pub sampled: Option<RankSamples>,
}

impl Remarks {
    pub fn gather(ranks: &[RankFile], details: &[Details], missing: &[String]) -> Self {
        let gather = |of: fn(&Details) -> &BTreeSet<String>| {
            let mut sayers: BTreeMap<&String, BTreeSet<u32>> = BTreeMap::new();
            for (file, details) in ranks.iter().zip(details) {
                of(details)
                    .iter()
                    .for_each(|it| _ = sayers.entry(it).or_default().insert(file.rank));
            }
            let sentence = |(text, who): (&String, BTreeSet<u32>)| match who.len() {
                count if count == ranks.len() => text.clone(),
                1 => format!("{text} (rank {})", cpus::format(&who)),
                _ => format!("{text} (ranks {})", cpus::format(&who)),
            };
            sayers.into_iter().map(sentence).collect::<Vec<_>>()
        };
        let mut costs: Vec<f64> = details.iter().map(|it| it.seconds_per_visit).collect();
        costs.sort_by(f64::total_cmp);
        let mut remarks = Self {
            incomplete: [missing.to_vec(), gather(|it| &it.incomplete)].concat(),
            collapsed: gather(|it| &it.collapsed),
            caveats: gather(|it| &it.caveats),
            seconds_per_visit: costs.get(costs.len() / 2).copied().unwrap_or(0.0),
            sampled: details.iter().filter_map(|it| it.sampled).reduce(|a, b| RankSamples {
                count: a.count.saturating_add(b.count),
                seconds: a.seconds + b.seconds,
                missed_seconds: a.missed_seconds + b.missed_seconds,
            }),
        };
        let unsampled = gather(|it| &it.unsampled).join(", nor of ");
        if let Some(all) = remarks.sampled.filter(|_| !unsampled.is_empty()) {
            let percent = 100.0 * all.missed_share();
            remarks.caveats.push(format!(
                "{percent:.0}% of the CPU time is missing, as there are no samples of {unsampled}"
            ));
        }
        remarks.check_mpi(ranks, details);
        remarks
    }

    /// Compares the ranks that MPI knew with those that were measured.
    fn check_mpi(&mut self, ranks: &[RankFile], details: &[Details]) {
        let seen: BTreeSet<_> =
            details.iter().flat_map(|it| &it.threads).filter_map(|it| it.mpi).collect();
        let Some(size) = seen.iter().map(|(_, size)| *size).max() else { return };
        let found = seen.iter().filter(|it| it.1 == size).count();
        if size == 1 && ranks.len() > 1 {
            self.caveats.push(
                "each process ran as an MPI job of its own, so the launcher belongs to another MPI \
                 than the program; name the right one with --launcher".into(),
            );
        } else if found < size as usize && self.incomplete.is_empty() {
            self.incomplete.push(format!("only {found} of {size} MPI ranks were measured; give the launcher to perfrig itself, or use -n"));
        }
    }
}
