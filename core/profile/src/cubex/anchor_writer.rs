//! Writes `anchor.xml`. CubeLib's parser is not a general one: the order of elements and
//! attributes, the quotes and the closing tags must all stay as they are here.

use std::io::{Result, Write};

use super::spelling::{ESCAPES, Escaped, NODE_PREFIX};
use crate::model::{Attributes, CallPath, Definitions, Metric, Region};

pub(super) fn write(out: &mut impl Write, definitions: &Definitions) -> Result<()> {
    let Definitions { metrics, regions, .. } = definitions;
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<cube version=\"4.4\">")?;
    attributes(out, &Attributes::from([(ESCAPES.0.into(), ESCAPES.1.into())]))?;
    attributes(out, &definitions.attributes)?;
    writeln!(out, "<doc>\n<mirrors>\n</mirrors>\n</doc>\n<metrics>")?;
    metrics.iter().enumerate().try_for_each(|(id, metric)| write_metric(out, id, metric))?;
    writeln!(out, "</metrics>\n<program>")?;
    regions.iter().enumerate().try_for_each(|(id, region)| write_region(out, id, region))?;
    call_tree(out, &definitions.call_paths)?;
    writeln!(out, "</program>\n<system>")?;
    system_tree(out, definitions)?;
    writeln!(out, "<topologies>\n</topologies>\n</system>\n</cube>")
}

fn attributes(out: &mut impl Write, attributes: &Attributes) -> Result<()> {
    attributes.iter().try_for_each(|(key, value)| {
        writeln!(out, r#"<attr key="{}" value="{}"/>"#, Escaped(key), Escaped(value))
    })
}

fn elements(out: &mut impl Write, elements: &[(&str, &str)]) -> Result<()> {
    elements.iter().try_for_each(|(tag, text)| writeln!(out, "<{tag}>{}</{tag}>", Escaped(text)))
}

fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

fn write_metric(out: &mut impl Write, id: usize, metric: &Metric) -> Result<()> {
    writeln!(out, r#"<metric id="{id}" type="{}">"#, metric.kind)?;
    elements(
        out,
        &[
            ("disp_name", or(&metric.display_name, &metric.name)),
            ("uniq_name", &metric.name),
            ("dtype", &metric.value_type.to_string()),
            ("uom", &metric.unit),
            ("url", ""),
            ("descr", &metric.description),
        ],
    )?;
    writeln!(out, "</metric>")
}

fn write_region(out: &mut impl Write, id: usize, region: &Region) -> Result<()> {
    let [begin, end] = [region.first_line, region.last_line].map(|line| line.map_or(-1, i64::from));
    let file = Escaped(&region.file);
    writeln!(out, r#"<region id="{id}" mod="{file}" begin="{begin}" end="{end}">"#)?;
    elements(
        out,
        &[
            ("name", &region.name),
            ("mangled_name", or(&region.mangled_name, &region.name)),
            ("paradigm", or(&region.paradigm, "unknown")),
            ("role", or(&region.role, "unknown")),
            ("url", ""),
            ("descr", &region.description),
        ],
    )?;
    attributes(out, &region.attributes)?;
    writeln!(out, "</region>")
}

fn call_tree(out: &mut impl Write, paths: &[CallPath]) -> Result<()> {
    let mut open = Vec::new();
    for (id, path) in paths.iter().enumerate() {
        while open.pop_if(|last| Some(*last) != path.parent).is_some() {
            writeln!(out, "</cnode>")?;
        }
        writeln!(out, r#"<cnode id="{id}" calleeId="{}">"#, path.region)?;
        for parameter in &path.parameters {
            let kind = if parameter.numeric { "numeric" } else { "string" };
            let (key, value) = (Escaped(&parameter.key), Escaped(&parameter.value));
            writeln!(out, r#"<parameter partype="{kind}" parkey="{key}" parvalue="{value}"/>"#)?;
        }
        open.push(id);
    }
    open.iter().try_for_each(|_| writeln!(out, "</cnode>"))
}

/// For each of `count` owners, the positions that name it.
fn members(count: usize, owners: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); count];
    owners.enumerate().for_each(|(id, owner)| members[owner].push(id));
    members
}

fn system_tree(out: &mut impl Write, definitions: &Definitions) -> Result<()> {
    let Definitions { nodes, processes, locations, .. } = definitions;
    let processes_of = members(nodes.len(), processes.iter().map(|process| process.node));
    let locations_of = members(processes.len(), locations.iter().map(|location| location.process));
    let member = |out: &mut _, tag: &str, id: usize, name: &str, rank: u64, kind: &str| {
        Write::write_fmt(out, format_args!("<{tag} Id=\"{id}\">\n"))?;
        elements(out, &[("name", name), ("rank", &rank.to_string()), ("type", kind)])
    };
    writeln!(out, r#"<systemtreenode Id="0">"#)?;
    elements(out, &[("name", "machine Linux"), ("class", "machine")])?;
    for (id, node) in nodes.iter().enumerate() {
        writeln!(out, r#"<systemtreenode Id="{}">"#, id + 1)?;
        elements(out, &[("name", &format!("{NODE_PREFIX}{}", node.name)), ("class", "node")])?;
        for &id in &processes_of[id] {
            member(out, "locationgroup", id, &processes[id].name, processes[id].rank, "process")?;
            for &id in &locations_of[id] {
                member(out, "location", id, &locations[id].name, locations[id].rank, "thread")?;
                writeln!(out, "</location>")?;
            }
            writeln!(out, "</locationgroup>")?;
        }
        writeln!(out, "</systemtreenode>")?;
    }
    writeln!(out, "</systemtreenode>")
}
