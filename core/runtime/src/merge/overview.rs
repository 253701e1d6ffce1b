//! What the summary and the strategies learn of a profile.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_experiment::CallPaths;
use perfrig_machine::cpus;
use perfrig_profile::Definitions;
use perfrig_sdk::RegionSummary;

use super::RankFile;
use crate::rank::{Cell, Details};

/// The ranks' sentences, each once.
pub struct Remarks {
    pub incomplete: Vec<String>,
    pub collapsed: Vec<String>,
    pub caveats: Vec<String>,
    pub seconds_per_visit: f64,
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
        };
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

pub struct Tally<'a> {
    definitions: &'a Definitions,
    regions: Vec<RegionSummary>,
    /// Whether a path has its own region among its callers.
    is_recursive: Vec<bool>,
    most_visits: u64,
}

impl<'a> Tally<'a> {
    pub fn new(definitions: &'a Definitions) -> Self {
        let summary = |region: &perfrig_profile::Region| {
            let mut summary = RegionSummary::default();
            (summary.name, summary.paradigm) = (region.name.clone(), region.paradigm.clone());
            summary.throttled = region.is_throttled();
            summary
        };
        let paths = &definitions.call_paths;
        let (mut open, mut counts) = (Vec::<usize>::new(), vec![0u32; definitions.regions.len()]);
        let is_recursive = (0..paths.len()).map(|path| {
            while let Some(left) = open.pop_if(|last| Some(*last) != paths[path].parent) {
                counts[paths[left].region] -= 1;
            }
            open.push(path);
            counts[paths[path].region] += 1;
            counts[paths[path].region] > 1
        });
        let is_recursive = is_recursive.collect();
        Self {
            definitions,
            regions: definitions.regions.iter().map(summary).collect(),
            is_recursive,
            most_visits: 0,
        }
    }

    /// One thread's cells.
    pub fn add(&mut self, cells: &[Cell]) {
        let paths = &self.definitions.call_paths;
        for cell in cells {
            let path = &paths[cell.path as usize];
            let region = &mut self.regions[path.region];
            region.visits = region.visits.saturating_add(cell.visits);
            region.own_seconds += cell.seconds;
            if !self.is_recursive[cell.path as usize] {
                region.seconds += cell.seconds;
            }
            if let Some(parent) = path.parent {
                self.regions[paths[parent].region].own_seconds -= cell.seconds;
            }
        }
        let visits = cells.iter().fold(0u64, |sum, cell| sum.saturating_add(cell.visits));
        self.most_visits = self.most_visits.max(visits);
    }

    pub fn finish(mut self, remarks: Remarks) -> CallPaths {
        // Rounding leaves crumbs where a region has no time of its own.
        let crumbs = self.regions.iter_mut().filter(|it| it.own_seconds < 1e-12 * it.seconds);
        crumbs.for_each(|region| region.own_seconds = 0.0);
        self.regions.sort_by(|a, b| b.own_seconds.total_cmp(&a.own_seconds));
        let seconds_in = |paradigm: Option<&str>| {
            let regions =
                self.regions.iter().filter(|it| paradigm.is_none_or(|name| name == it.paradigm));
            regions.fold(0.0, |sum, region| sum + region.own_seconds)
        };
        CallPaths {
            threads: self.definitions.locations.len(),
            seconds: seconds_in(None),
            mpi_seconds: seconds_in(Some("mpi")),
            seconds_per_visit: remarks.seconds_per_visit,
            overhead_seconds: self.most_visits as f64 * remarks.seconds_per_visit,
            throttled: self.regions.iter().filter(|it| it.throttled).count(),
            incomplete: remarks.incomplete,
            caveats: [remarks.collapsed, remarks.caveats].concat(),
            regions: self.regions,
        }
    }
}
