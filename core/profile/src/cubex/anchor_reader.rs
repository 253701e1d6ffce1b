//! Reads the definitions in `anchor.xml`, and checks that they refer to each other properly.

use std::collections::HashMap;
use std::io::Read;

use super::spelling::{self, ESCAPES, NODE_PREFIX};
use super::xml::{self, Handler, Start};
use crate::model::{CallPath, Definitions, Location, Metric, Node, Parameter, Process, Region};

/// The definitions, and what else the file says of them, in the same order.
#[derive(Default)]
pub(super) struct Anchor {
    pub definitions: Definitions,
    pub metric_ids: Vec<u32>,
    pub call_path_ids: Vec<u32>,
    /// False for a group of locations that stands for an accelerator or for metrics.
    pub is_rank: Vec<bool>,
}

/// An element that has not ended yet, with the position of what it defines.
#[derive(Clone, Copy)]
enum Open {
    Cube,
    Metric(usize),
    Region(usize),
    CallPath(usize),
    /// A level of the system tree. It becomes a node with its first process.
    Level(usize),
    Process(usize),
    Location(usize),
    Other,
}

#[derive(Default)]
struct Builder {
    anchor: Anchor,
    open: Vec<Open>,
    region_by_id: HashMap<u32, usize>,
    location_ids: Vec<u32>,
    is_perfrigs: bool,
    /// Each level's name, and its node.
    levels: Vec<(String, Option<usize>)>,
}

pub(super) fn read(source: impl Read) -> Result<Anchor, String> {
    let mut builder = Builder::default();
    xml::parse(source, &mut builder)?;
    builder.finish()
}

fn add<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

impl Handler for Builder {
    fn start(&mut self, start: &Start) -> Result<(), String> {
        let Anchor { definitions, metric_ids, is_rank, .. } = &mut self.anchor;
        let opened = match (start.tag(), self.open.last().copied()) {
            ("cube", None) => Open::Cube,
            (tag, None) => return Err(format!("it holds <{tag}> in place of <cube>")),
            ("attr", Some(owner)) => {
                let (key, value) = (start.text("key")?, start.text("value")?);
                self.is_perfrigs |= key == ESCAPES.0;
                match owner {
                    Open::Cube if key != ESCAPES.0 => definitions.attributes.insert(key, value),
                    Open::Region(at) => definitions.regions[at].attributes.insert(key, value),
                    _ => None,
                };
                Open::Other
            }
            ("metric", _) => {
                metric_ids.push(start.number("id")?);
                let kind = start.attribute("type")?.unwrap_or("EXCLUSIVE".into());
                let kind = spelling::metric_kind(&kind)
                    .ok_or_else(|| format!("a metric has the unknown type '{kind}'"))?;
                let value_type = spelling::value_type("");
                Open::Metric(add(
                    &mut definitions.metrics,
                    Metric { kind, value_type, ..Metric::default() },
                ))
            }
            ("region", _) => {
                let id = start.number("id")?;
                if self.region_by_id.insert(id, definitions.regions.len()).is_some() {
                    return Err(format!("two regions have the id {id}"));
                }
                Open::Region(add(&mut definitions.regions, region(start)?))
            }
            ("cnode", _) => {
                return self.start_call_path(start.number("id")?, start.number("calleeId")?);
            }
            ("parameter", Some(Open::CallPath(at))) => {
                definitions.call_paths[at].parameters.push(Parameter {
                    key: start.text("parkey")?,
                    value: start.text("parvalue")?,
                    numeric: start.text("partype")? == "numeric",
                });
                Open::Other
            }
            ("systemtreenode" | "machine" | "node", _) => {
                Open::Level(add(&mut self.levels, Default::default()))
            }
            ("locationgroup" | "process", Some(Open::Level(at))) => {
                let (name, node) = &mut self.levels[at];
                let node = *node.get_or_insert_with(|| {
                    let host = name.strip_prefix(NODE_PREFIX).filter(|_| self.is_perfrigs);
                    add(&mut definitions.nodes, Node { name: host.unwrap_or(name).into() })
                });
                is_rank.push(true);
                Open::Process(add(
                    &mut definitions.processes,
                    Process { node, ..Process::default() },
                ))
            }
            ("location" | "thread", Some(Open::Process(process))) => {
                self.location_ids.push(start.number("Id")?);
                let location = Location { process, ..Location::default() };
                Open::Location(add(&mut definitions.locations, location))
            }
            _ => Open::Other,
        };
        self.open.push(opened);
        Ok(())
    }

    fn start_call_path(&mut self, id: u32, callee: u32) -> Result<(), String> {
        let region = self.region_by_id.get(&callee);
        let region =
            *region.ok_or_else(|| format!("a call path has the undefined region {callee}"))?;
        let parent = match self.open[..] {
            [.., Open::CallPath(parent)] => Some(parent),
            [Open::Cube, Open::Other] => None,
            _ => return Err("a call path is outside the call tree".into()),
        };
        let path = CallPath { parent, region, parameters: Vec::new() };
        self.open.push(Open::CallPath(add(&mut self.anchor.definitions.call_paths, path)));
        self.anchor.call_path_ids.push(id);
        Ok(())
    }

    fn end(&mut self, tag: &str, text: &str) -> Result<(), String> {
        self.open.pop();
        let Definitions { metrics, regions, processes, locations, .. } =
            &mut self.anchor.definitions;
        let rank = || text.trim().parse().map_err(|_| format!("'{text}' is not a rank"));
        let Some(&owner) = self.open.last() else { return Ok(()) };
        match (owner, tag) {
            (Open::Metric(at), "uniq_name") => metrics[at].name = text.into(),
            (Open::Metric(at), "disp_name") => metrics[at].display_name = text.into(),
            (Open::Metric(at), "dtype") => {
                metrics[at].value_type = spelling::value_type(text.trim())
            }
            (Open::Metric(at), "uom") => metrics[at].unit = text.into(),
            (Open::Metric(at), "descr") => metrics[at].description = text.into(),
            (Open::Region(at), "name") => regions[at].name = text.into(),
            (Open::Region(at), "mangled_name") => regions[at].mangled_name = text.into(),
            (Open::Region(at), "paradigm") => regions[at].paradigm = text.into(),
            (Open::Region(at), "role") => regions[at].role = text.into(),
            (Open::Region(at), "descr") => regions[at].description = text.into(),
            (Open::Level(at), "name") => self.levels[at].0 = text.into(),
            (Open::Process(at), "name") => processes[at].name = text.into(),
            (Open::Process(at), "rank") => processes[at].rank = rank()?,
            (Open::Process(at), "type") => self.anchor.is_rank[at] = text.trim() == "process",
            (Open::Location(at), "name") => locations[at].name = text.into(),
            (Open::Location(at), "rank") => locations[at].rank = rank()?,
            _ => {}
        }
        Ok(())
    }
}

fn region(start: &Start) -> Result<Region, String> {
    Ok(Region {
        file: start.text("mod")?,
        first_line: start.number("begin").ok(),
        last_line: start.number("end").ok(),
        paradigm: "unknown".into(),
        role: "unknown".into(),
        ..Region::default()
    })
}

fn unique(ids: &[u32], what: &str) -> Result<(), String> {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    match ids.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("two {what}s have the id {}", pair[0])),
        None if ids.is_empty() => Err(format!("it defines no {what}")),
        None => Ok(()),
    }
}

impl Builder {
    fn finish(mut self) -> Result<Anchor, String> {
        unique(&self.anchor.metric_ids, "metric")?;
        unique(&self.anchor.call_path_ids, "call path")?;
        unique(&self.location_ids, "location")?;
        let Definitions { regions, locations, .. } = &mut self.anchor.definitions;
        for region in regions.iter_mut().filter(|region| region.mangled_name.is_empty()) {
            region.mangled_name = region.name.clone();
        }
        let mut by_id = vec![Location::default(); locations.len()];
        for (id, location) in self.location_ids.iter().zip(locations.drain(..)) {
            *by_id.get_mut(*id as usize).ok_or("the ids of its locations have a gap")? = location;
        }
        *locations = by_id;
        Ok(self.anchor)
    }
}
