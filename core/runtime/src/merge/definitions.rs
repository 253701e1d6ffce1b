//! The merged profile's metrics, regions, call tree and system tree.

use std::collections::BTreeSet;

use perfrig_profile::{
    CallPath, Definitions, Location, Metric, Node, Process, Region, ValueType, marks,
};

use super::remarks::Remarks;
use super::table::METRICS;
use super::{RankFile, Tree};
use crate::rank::{Details, Numbered};

const THROTTLED: &str = "Throttled: its visits are a lower bound, and its time is its caller's";

/// Also gives the position, in pre-order, of each of the tree's paths.
pub fn build(
    tree: &Tree,
    (ranks, details): (&[RankFile], &[Details]),
    counters: &[String],
    remarks: &Remarks,
) -> (Definitions, Vec<u32>) {
    let sampled_time = || Metric {
        description: "CPU time, estimated from stack samples".into(),
        display_name: "Time (sampled)".into(),
        ..Metric::time()
    };
    let metrics = if remarks.sampled.is_some() { vec![sampled_time()] } else { metrics(counters) };
    let mut definitions = Definitions { metrics, ..Definitions::default() };
    let rows = add_call_tree(&mut definitions, tree, details);
    add_system(&mut definitions, ranks, details);
    let mut set = |key: &str, value: String| {
        definitions.attributes.extend((!value.is_empty()).then(|| (key.into(), value)));
    };
    set("Creator", concat!("perfrig ", env!("CARGO_PKG_VERSION")).into());
    set("CUBE_CT_AGGR", "SUM".into());
    if let Some(sampled) = remarks.sampled {
        set(marks::SAMPLED, sampled.count.to_string());
        set(marks::MISSED_SECONDS, format!("{:.6}", sampled.missed_seconds));
    } else {
        set(marks::SECONDS_PER_VISIT, format!("{:.12}", remarks.seconds_per_visit));
    }
    if let Some(filtered) = details.iter().filter_map(|rank| rank.filtered).max() {
        set(marks::FILTERED, filtered.to_string());
    }
    set(marks::INCOMPLETE, remarks.incomplete.join("; "));
    set(marks::COLLAPSED, remarks.collapsed.join("; "));
    set(marks::CAVEATS, remarks.caveats.join("; "));
    (definitions, rows)
}

fn metrics(counters: &[String]) -> Vec<Metric> {
    let others = METRICS[2..].iter().map(|it| Metric {
        name: it.name.into(),
        display_name: it.shown.into(),
        description: it.shown.into(),
        unit: it.unit.into(),
        value_type: match it.name {
            "min_time" => ValueType::MinDouble,
            "max_time" => ValueType::MaxDouble,
            _ => ValueType::Unsigned(8),
        },
        ..Metric::default()
    });
    let counter = |name: &String| Metric {
        name: name.clone(),
        display_name: name.clone(),
        description: "A counter".into(),
        unit: "#".into(),
        ..Metric::visits()
    };
    [Metric::visits(), Metric::time()]
        .into_iter()
        .chain(others)
        .chain(counters.iter().map(counter))
        .collect()
}

fn add_call_tree(definitions: &mut Definitions, tree: &Tree, details: &[Details]) -> Vec<u32> {
    let paths = &tree.paths.list;
    let (mut children, mut waiting) = (vec![Vec::new(); paths.len()], Vec::new());
    for (path, (parent, _)) in paths.iter().enumerate().rev() {
        parent.map_or(&mut waiting, |parent| &mut children[parent as usize]).push(path as u32);
    }
    let (mut rows, mut used) = (vec![0; paths.len()], Numbered::default());
    while let Some(path) = waiting.pop() {
        let (parent, region) = paths[path as usize];
        rows[path as usize] = definitions.call_paths.len() as u32;
        let (parent, region) =
            (parent.map(|it| rows[it as usize] as usize), used.number(&region) as usize);
        definitions.call_paths.push(CallPath { parent, region, parameters: Vec::new() });
        waiting.append(&mut children[path as usize]);
    }

    let throttled: BTreeSet<_> = details.iter().flat_map(|it| &it.throttled).collect();
    for number in used.list {
        let it = tree.regions.list[number as usize].clone();
        let mut region = Region {
            name: it.name,
            mangled_name: it.mangled_name,
            paradigm: it.paradigm,
            role: it.role,
            file: it.file,
            first_line: it.line,
            ..Region::default()
        };
        if throttled.contains(&number) {
            region.attributes.insert(marks::THROTTLED.into(), "true".into());
            region.description = THROTTLED.into();
        }
        definitions.regions.push(region);
    }
    let arguments = details.iter().map(|it| it.arguments).max().unwrap_or(0);
    for root in definitions.call_paths.iter().filter(|it| it.parent.is_none()) {
        definitions.regions[root.region]
            .attributes
            .insert(marks::ARGUMENT_COUNT.into(), arguments.to_string());
    }
    rows
}

fn add_system(definitions: &mut Definitions, ranks: &[RankFile], details: &[Details]) {
    let mut nodes = Numbered::default();
    // Processes that are no ranks are numbered after those.
    let sizes = details.iter().flat_map(|it| &it.threads).filter_map(|it| Some(it.mpi?.1));
    let mut others =
        u64::from(ranks.iter().map(|it| it.rank + 1).chain(sizes).max().unwrap_or(0))..;
    let several = ranks.len() > 1 || ranks.iter().any(|it| it.rank > 0);
    for (file, details) in ranks.iter().zip(details) {
        let node = nodes.number(&file.node) as usize;
        for threads in details.threads.chunk_by(|a, b| a.process == b.process) {
            let (mpi, own) = (threads[0].mpi.map(|it| u64::from(it.0)), u64::from(file.rank));
            let (name, rank) = match threads[0].process_name.clone() {
                None if several => (format!("MPI Rank {own}"), Some(own)),
                None => (
                    mpi.map_or("Process".into(), |rank| format!("MPI Rank {rank}")),
                    mpi.or(Some(own)),
                ),
                Some(name) if several => (format!("{name} of rank {own}"), None),
                Some(name) => (name, mpi),
            };
            let process = definitions.processes.len();
            definitions.processes.push(Process {
                name,
                rank: rank.or_else(|| others.next()).unwrap_or(0),
                node,
            });
            let location = |(rank, thread): (u64, &crate::RankThread)| Location {
                name: thread.name.clone(),
                rank,
                process,
            };
            definitions.locations.extend((0..).zip(threads).map(location));
        }
    }
    definitions.nodes = nodes.list.into_iter().map(|name| Node { name }).collect();
}
