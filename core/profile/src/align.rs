//! Brings profiles of different tools to one call tree.
//!
//! Cube's tools pair two regions only if their names, files and lines are equal, and two call paths
//! only if all their callers are. Score-P and perfrig spell names differently, and each has regions
//! that the other lacks.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Seek, Write};

use crate::cubex::NODE_PREFIX;
use crate::model::{CallPath, Definitions, Metric, MetricKind, Region, ValueType};
use crate::text::some_of;
use crate::{Error, Profile, Scope, Writer, marks};

/// A profile with only some of its regions. The others count as their callers.
pub struct Aligned<'a> {
    profile: &'a Profile,
    definitions: Definitions,
    /// For each of its call paths.
    sources: Vec<Sources>,
}

/// Call paths of the original.
#[derive(Default)]
struct Sources {
    own: Vec<usize>,
    /// Those that count as this one.
    folded: Vec<usize>,
}

/// The regions with hooks that several profiles all call, as the first of them has them.
#[derive(Default)]
pub struct SharedRegions {
    by_identity: Option<HashMap<String, Region>>,
    /// The program, which may have had another name in each.
    root: Option<Region>,
}

impl SharedRegions {
    pub fn add(&mut self, profile: &Profile) {
        let Definitions { regions, call_paths, .. } = profile.definitions();
        let called = BTreeSet::from_iter(call_paths.iter().map(|path| path.region));
        let called = called
            .iter()
            .rev()
            .map(|region| &regions[*region])
            .filter(|region| !region.is_sampled());
        let own = HashMap::from_iter(called.map(|region| (region.identity(), region.clone())));
        match &mut self.by_identity {
            Some(shared) => shared.retain(|identity, _| own.contains_key(identity)),
            None => self.by_identity = Some(own),
        }
        let root =
            call_paths.first().map(|path| &regions[path.region]).filter(|root| is_program(root));
        self.root = self.root.take().or(root.cloned());
    }

    fn get(&self, identity: &str) -> Option<&Region> {
        self.by_identity.as_ref()?.get(identity)
    }
}

fn is_program(root: &Region) -> bool {
    root.paradigm == "measurement"
}

/// A call path of the new tree, before the tree is put in order.
struct Branch {
    region: usize,
    sources: Sources,
    children: Vec<usize>,
}

impl<'a> Aligned<'a> {
    pub fn new(profile: &'a Profile, shared: &SharedRegions) -> Self {
        let mut definitions = without_tree(profile.definitions());
        let mut branches = branches(profile.definitions(), shared, &mut definitions.regions);
        let mut sources = Vec::new();
        let mut waiting =
            Vec::from_iter(branches[0].children.iter().rev().map(|root| (None, *root)));
        while let Some((parent, number)) = waiting.pop() {
            let branch = &mut branches[number];
            waiting.extend(branch.children.iter().rev().map(|child| (Some(sources.len()), *child)));
            definitions.call_paths.push(CallPath {
                parent,
                region: branch.region,
                parameters: Vec::new(),
            });
            sources.push(std::mem::take(&mut branch.sources));
        }
        Self { profile, definitions, sources }
    }

    pub fn regions(&self) -> &[Region] {
        &self.definitions.regions
    }

    /// Names the regions that count as their callers, the heaviest first.
    pub fn folded(&self) -> Result<Option<String>, Error> {
        let Definitions { regions, call_paths, .. } = self.profile.definitions();
        let (mut time, mut by_name) =
            (self.profile.numbers(Metric::TIME, Scope::Exclusive)?, BTreeMap::<&str, f64>::new());
        for path in self.sources.iter().flat_map(|sources| &sources.folded) {
            *by_name.entry(&regions[call_paths[*path].region].name).or_default() +=
                time.total(*path)?.numbers()[0];
        }
        let mut names = Vec::from_iter(by_name);
        names.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        Ok((!names.is_empty()).then(|| some_of(names.into_iter().map(|(name, _)| name))))
    }

    /// For each of [`Self::regions`], summed over all threads.
    pub fn own_seconds(&self) -> Result<Vec<f64>, Error> {
        let mut time = self.profile.spent(Metric::TIME, Scope::Exclusive)?;
        let mut sums = vec![0.0; self.definitions.regions.len()];
        for (path, Sources { own, folded }) in self.definitions.call_paths.iter().zip(&self.sources)
        {
            for source in own.iter().chain(folded) {
                sums[path.region] += time.total(*source)?.numbers()[0];
            }
        }
        Ok(sums)
    }

    /// Only the metrics that add up are written.
    pub fn write(&self, out: impl Write + Seek) -> io::Result<()> {
        let mut writer = Writer::new(out, &self.definitions)?;
        for (number, metric) in self.definitions.metrics.iter().enumerate() {
            let is_inclusive = metric.kind == MetricKind::Inclusive;
            let scope = if is_inclusive { Scope::Inclusive } else { Scope::Exclusive };
            let mut values = self.profile.numbers(&metric.name, scope).map_err(io::Error::other)?;
            let mut sum = |path: usize, add: &mut dyn FnMut(usize, f64)| {
                let Sources { own, folded } = &self.sources[path];
                let folded =
                    folded.iter().filter(|_| !is_inclusive && metric.name != Metric::VISITS);
                own.iter().chain(folded).try_for_each(|source| {
                    let row = values.row(*source).map_err(io::Error::other)?;
                    row.numbers()
                        .iter()
                        .enumerate()
                        .for_each(|(location, value)| add(location, *value));
                    Ok(())
                })
            };
            match is_count(metric) {
                true => writer.write_metric(number, |path, row: &mut [u64]| {
                    sum(path, &mut |at, value| row[at] = row[at].saturating_add(value as u64))
                })?,
                false => writer.write_metric(number, |path, row: &mut [f64]| {
                    sum(path, &mut |at, value| row[at] += value)
                })?,
            }
        }
        Ok(writer.finish().map(drop)?)
    }
}

fn without_tree(original: &Definitions) -> Definitions {
    let mut definitions =
        Definitions { regions: Vec::new(), call_paths: Vec::new(), ..original.clone() };
    definitions.attributes.remove(marks::ADDED_SAMPLES);
    definitions.metrics.retain(|metric| {
        metric.value_type.is_plain_sum()
            && matches!(metric.kind, MetricKind::Exclusive | MetricKind::Inclusive)
    });
    for metric in &mut definitions.metrics {
        metric.value_type =
            if is_count(metric) { ValueType::Unsigned(8) } else { ValueType::Double };
    }
    // The writer adds it again.
    definitions
        .nodes
        .iter_mut()
        .for_each(|node| node.name = node.name.trim_start_matches(NODE_PREFIX).into());
    definitions
}

/// The first only holds the roots. Their regions are added to `regions`.
fn branches(
    original: &Definitions,
    shared: &SharedRegions,
    regions: &mut Vec<Region>,
) -> Vec<Branch> {
    let identities = Vec::from_iter(original.regions.iter().map(Region::identity));
    let new_branch = |region| Branch { region, sources: Sources::default(), children: Vec::new() };
    let (mut branches, mut branch_of) = (vec![new_branch(0)], Vec::new());
    let (mut known_regions, mut known_branches) = (HashMap::new(), HashMap::new());
    for (number, path) in original.call_paths.iter().enumerate() {
        let (own, identity) = (&original.regions[path.region], identities[path.region].as_str());
        // As with Fortran's `main`, or a cost that concerns a file.
        let repeats = |caller: usize| {
            identities[caller] == identity && (caller != path.region || !path.parameters.is_empty())
        };
        let like = match path.parent.map(|parent| original.call_paths[parent].region) {
            None => shared
                .root
                .as_ref()
                .filter(|_| is_program(own))
                .or(shared.get(identity))
                .or(Some(own)),
            Some(caller) if own.is_sampled() || repeats(caller) => None,
            Some(_) => shared.get(identity),
        };
        let under = path.parent.map_or(0, |parent| branch_of[parent]);
        let branch = like.map_or(under, |like| {
            let region = *known_regions.entry(identity).or_insert_with(|| {
                regions.push(renamed(own, like));
                regions.len() - 1
            });
            *known_branches.entry((under, region)).or_insert_with(|| {
                let new = branches.len();
                branches[under].children.push(new);
                branches.push(new_branch(region));
                new
            })
        });
        let Sources { own, folded } = &mut branches[branch].sources;
        if like.is_some() { own } else { folded }.push(number);
        branch_of.push(branch);
    }
    branches
}

fn is_count(metric: &Metric) -> bool {
    matches!(metric.value_type, ValueType::Unsigned(_))
}

/// With all that Cube compares taken from `like`.
fn renamed(own: &Region, like: &Region) -> Region {
    let identity = like.identity();
    let named = Region {
        attributes: own.attributes.clone(),
        description: own.description.clone(),
        ..like.clone()
    };
    match like.paradigm == "openmp" && identity != like.name {
        // It stands for all barriers.
        true => Region {
            name: identity.clone(),
            mangled_name: identity,
            file: "OMP".into(),
            first_line: None,
            last_line: None,
            ..named
        },
        false => named,
    }
}
