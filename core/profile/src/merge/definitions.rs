//! The merged profile's metrics, regions, call tree and system tree, as Cube has them.

use std::collections::BTreeSet;

use perfrig_machine::cpus;
use perfrig_sdk::profile::{self, Combine, FrameKind, Numbered, Thread};

use super::ranks::{Outline, RankFile, Tree};
use super::remarks::Remarks;
use crate::marks;
use crate::model::{
    CallPath, Definitions, Location, Metric, Node, Parameter, Process, Region, ValueType,
};

const THROTTLED: &str = "Throttled: its visits are a lower bound, and its time is from samples";
const SAMPLED: &str = "Not counted: it has no visits, and its time is from samples";

pub fn add_metrics(definitions: &mut Definitions, metrics: &[profile::Metric], remarks: &Remarks) {
    let define = |metric: &profile::Metric| match metric.name.as_str() {
        Metric::VISITS => Metric::visits(),
        Metric::TIME if remarks.seconds_per_visit.is_some() => Metric::time(),
        Metric::TIME => Metric {
            description: "CPU time, estimated from stack samples".into(),
            display_name: "Time (sampled)".into(),
            ..Metric::time()
        },
        name => Metric {
            name: name.into(),
            display_name: metric.title.clone(),
            description: metric.title.clone(),
            unit: metric.unit.clone(),
            value_type: match metric.combine {
                Combine::Min => ValueType::MinDouble,
                Combine::Max => ValueType::MaxDouble,
                _ if metric.integer => ValueType::Unsigned(8),
                _ => ValueType::Double,
            },
            ..Metric::default()
        },
    };
    definitions.metrics = metrics.iter().map(define).collect();
}

/// A call path of Cube's. It has no line, and an inlined function counts as its caller.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Row {
    parent: Option<u32>,
    region: u32,
    /// Then it is a child of the same region, with a parameter.
    resource: Option<u32>,
}

/// Also gives the position, in pre-order, of the row of each of the tree's paths.
pub fn call_tree(tree: &Tree, outlines: &[Outline]) -> (Definitions, Vec<u32>) {
    let profile = &tree.profile;
    let mut regions = Numbered::default();
    let region = |(number, frame): (u32, &profile::Frame)| {
        let mut frame = frame.clone();
        let module = std::mem::take(&mut frame.module);
        if frame.file.is_empty() && !tree.counted.contains(&number) {
            frame.file = module;
        }
        regions.number(&frame)
    };
    let region_of: Vec<u32> = profile.frames.iter().map(region).collect();

    let (mut rows, mut functions, mut own_rows) =
        (Numbered::default(), Vec::<u32>::new(), Vec::new());
    for (_, path) in profile.paths.iter() {
        let parent = path.caller.map(|caller| functions[caller as usize]);
        let function = match parent
            .filter(|_| profile.frames[path.frame].kind == FrameKind::Inlined)
        {
            Some(parent) => parent,
            None => {
                rows.number(&Row { parent, region: region_of[path.frame as usize], resource: None })
            }
        };
        let named = Row { parent: Some(function), resource: path.resource, ..rows[function] };
        own_rows.push(if path.resource.is_some() { rows.number(&named) } else { function });
        functions.push(function);
    }

    let (mut children, mut waiting) = (vec![Vec::new(); rows.list().len()], Vec::new());
    for (number, row) in rows.iter().rev() {
        row.parent.map_or(&mut waiting, |parent| &mut children[parent as usize]).push(number);
    }
    let mut definitions = Definitions::default();
    let (mut positions, mut used) = (vec![0; children.len()], Numbered::default());
    while let Some(number) = waiting.pop() {
        let Row { parent, region, resource } = rows[number];
        let parameter = |number| {
            let profile::Resource { kind, name, .. } = profile.resources[number].clone();
            Parameter { key: kind, value: name, numeric: false }
        };
        positions[number as usize] = definitions.call_paths.len() as u32;
        definitions.call_paths.push(CallPath {
            parent: parent.map(|parent| positions[parent as usize] as usize),
            region: used.number(&region) as usize,
            parameters: resource.map(parameter).into_iter().collect(),
        });
        waiting.append(&mut children[number as usize]);
    }

    let of = |frames: &BTreeSet<u32>| {
        BTreeSet::from_iter(frames.iter().map(|frame| region_of[*frame as usize]))
    };
    let (counted, throttled) = (of(&tree.counted), of(&tree.throttled));
    for number in used.list() {
        let profile::Frame { name, mangled_name, paradigm, role, file, line, kind, .. } =
            regions[*number].clone();
        let mut region = Region {
            name,
            mangled_name,
            paradigm,
            role,
            file,
            first_line: line,
            ..Region::default()
        };
        if kind == FrameKind::Interpreted {
            region.attributes.insert(marks::INTERPRETED.into(), "true".into());
        }
        let is_sampled = !counted.is_empty() && !counted.contains(number);
        let mark = throttled.contains(number).then_some((marks::THROTTLED, THROTTLED));
        if let Some((key, description)) = mark.or(is_sampled.then_some((marks::SAMPLED, SAMPLED))) {
            region.attributes.insert(key.into(), "true".into());
            region.description = description.into();
        }
        definitions.regions.push(region);
    }
    let exact = outlines.iter().filter_map(|outline| outline.details.exact.as_ref());
    let arguments = exact.map(|exact| exact.arguments).max().unwrap_or(0);
    for root in definitions.call_paths.iter().filter(|path| path.parent.is_none()) {
        definitions.regions[root.region]
            .attributes
            .insert(marks::ARGUMENT_COUNT.into(), arguments.to_string());
    }
    (definitions, own_rows.into_iter().map(|row| positions[row as usize]).collect())
}

pub fn add_system(definitions: &mut Definitions, ranks: &[RankFile], outlines: &[Outline]) {
    let (mut nodes, mut sampled) = (Numbered::default(), BTreeSet::new());
    let threads = || outlines.iter().flat_map(|outline| &outline.threads);
    // Processes that are no ranks are numbered after those.
    let sizes = threads().filter_map(|thread| Some(thread.mpi?.1));
    let mut others =
        u64::from(ranks.iter().map(|file| file.rank + 1).chain(sizes).max().unwrap_or(0))..;
    let several = ranks.len() > 1 || ranks.iter().any(|file| file.rank > 0);
    for (file, outline) in ranks.iter().zip(outlines) {
        for threads in outline.threads.chunk_by(|a, b| a.process == b.process) {
            let (mpi, own) =
                (threads[0].mpi.map(|(rank, _)| u64::from(rank)), u64::from(file.rank));
            let (name, rank) = match threads[0].process_name.clone() {
                None if several => (format!("MPI Rank {own}"), Some(own)),
                None => (
                    mpi.map_or("Process".into(), |rank| format!("MPI Rank {rank}")),
                    mpi.or(Some(own)),
                ),
                Some(name) if several => (format!("{name} of rank {own}"), None),
                Some(name) => (name, mpi),
            };
            let (process, node) = (definitions.processes.len(), nodes.number(&file.node) as usize);
            definitions.processes.push(Process {
                name,
                rank: rank.or_else(|| others.next()).unwrap_or(0),
                node,
            });
            let location = |(rank, thread): (u64, &Thread)| Location {
                name: thread.name.clone(),
                rank,
                process,
            };
            definitions.locations.extend((0..).zip(threads).map(location));
            sampled.extend((!threads[0].is_exact).then_some(process as u32));
        }
    }
    definitions.nodes = nodes.list().iter().map(|name| Node { name: name.clone() }).collect();
    if !sampled.is_empty() && threads().any(|thread| thread.is_exact) {
        definitions.attributes.insert(marks::SAMPLED_PROCESSES.into(), cpus::format(&sampled));
    }
}
