//! Every value of a profile, streamed as CSV, folded stacks or JSON.

use std::borrow::Cow;
use std::io::{self, Write};

use perfrig_settings::format::{csv_field, printable};
use serde_json::json;

use super::stacks::default_metric;
use crate::{Definitions, Error, Profile, Row, Scope, Value, Values};

pub struct Dump<'a> {
    profile: &'a Profile,
    scope: Scope,
    totals: bool,
    metrics: Vec<Values<'a>>,
    warnings: Vec<String>,
}

impl<'a> Dump<'a> {
    /// With no `metrics`, takes all that can be read. With `totals`, combines the locations.
    pub fn new(
        profile: &'a Profile,
        metrics: &[String],
        scope: Scope,
        totals: bool,
    ) -> Result<Self, Error> {
        let mut dump = Self {
            profile,
            scope,
            totals,
            metrics: Vec::new(),
            warnings: profile.definitions().caveats(),
        };
        let all: Vec<String> =
            profile.definitions().metrics.iter().map(|metric| metric.name.clone()).collect();
        for name in if metrics.is_empty() { &all } else { metrics } {
            let values =
                profile.values(name, scope).and_then(|values| match &values.metric().value_type {
                    kind if totals && !kind.can_add() => Err(profile.metric_error(format!(
                        "the metric {name} is a {kind}, which has no total"
                    ))),
                    _ => Ok(values),
                });
            match values {
                Ok(values) => dump.metrics.push(values),
                Err(Error::Metric { problem, .. }) if metrics.is_empty() => {
                    dump.warnings.push(format!("{problem}; it is left out"));
                }
                Err(error) => return Err(error),
            }
        }
        if dump.metrics.is_empty() {
            return Err(profile
                .metric_error(format!("no metric can be read: {}", dump.warnings.join("; "))));
        }
        Ok(dump)
    }

    /// The profile's caveats, and the metrics that are left out.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The rows of a call path, and how many values each has.
    fn rows(&mut self, path: usize) -> Result<(Vec<Cow<'_, Row>>, usize), Error> {
        let totals = self.totals;
        let rows = self.metrics.iter_mut().map(|values| match totals {
            true => values.total(path).map(Cow::Owned),
            false => values.row(path).map(Cow::Borrowed),
        });
        let locations = if totals { 1 } else { self.profile.definitions().locations.len() };
        Ok((rows.collect::<Result<_, _>>()?, locations))
    }

    /// As `cube_dump -s csv2` does, but with every digit.
    pub fn write_csv(&mut self, out: &mut impl Write) -> Result<(), Error> {
        let (profile, totals) = (self.profile, self.totals);
        let names: Vec<String> =
            self.metrics.iter().map(|values| csv_field(&values.metric().name)).collect();
        let keys = if totals { "Cnode ID" } else { "Cnode ID, Thread ID" };
        writeln!(out, "{keys},{}", names.join(",")).map_err(Error::Output)?;
        let mut paths: Vec<usize> = (0..profile.definitions().call_paths.len()).collect();
        paths.sort_by_key(|path| profile.call_path_id(*path));
        for path in paths {
            let ((rows, locations), id) = (self.rows(path)?, profile.call_path_id(path));
            let line = |location: usize| {
                if totals { write!(out, "{id}") } else { write!(out, "{id},{location}") }?;
                for row in &rows {
                    out.write_all(b",")?;
                    write_value(out, row.get(location), &CSV)?;
                }
                out.write_all(b"\n")
            };
            (0..locations).try_for_each(line).map_err(Error::Output)?;
        }
        Ok(())
    }

    /// One object, with a line for each call path.
    pub fn write_json(&mut self, out: &mut impl Write) -> Result<(), Error> {
        let profile = self.profile;
        let Definitions { regions, call_paths, .. } = profile.definitions();
        let names: Vec<String> =
            self.metrics.iter().map(|values| json!(values.metric().name).to_string()).collect();
        write!(out, "{},\"call_paths\":[", unclosed(&self.json_heading()))
            .map_err(Error::Output)?;
        for (position, path) in call_paths.iter().enumerate() {
            let region = &regions[path.region];
            let heading = json!({
                "id": profile.call_path_id(position),
                "parent": path.parent.map(|parent| profile.call_path_id(parent)),
                "name": region.name,
                "mangled_name": region.mangled_name,
                "file": region.file,
                "paradigm": region.paradigm,
                "parameters": path.parameters,
                "throttled": region.is_throttled(),
            });
            let (rows, locations) = self.rows(position)?;
            let mut write = || {
                write!(out, "{}\n{},\"values\":{{", comma(position), unclosed(&heading))?;
                for (column, (name, row)) in names.iter().zip(&rows).enumerate() {
                    write!(out, "{}{name}:[", comma(column))?;
                    for location in 0..locations {
                        out.write_all(comma(location).as_bytes())?;
                        write_value(out, row.get(location), &JSON)?;
                    }
                    out.write_all(b"]")?;
                }
                out.write_all(b"}}")
            };
            write().map_err(Error::Output)?;
        }
        writeln!(out, "\n]}}").map_err(Error::Output)
    }

    fn json_heading(&self) -> serde_json::Value {
        let Definitions { attributes, nodes, processes, locations, .. } =
            self.profile.definitions();
        let metrics = self.metrics.iter().map(|values| values.metric()).map(|metric| {
            json!({"name": metric.name, "unit": metric.unit, "type": metric.value_type.to_string()})
        });
        let locations = locations.iter().map(|location| {
            let process = &processes[location.process];
            json!({
                "name": location.name,
                "thread": location.rank,
                "process": process.name,
                "rank": process.rank,
                "node": nodes[process.node].name,
            })
        });
        json!({
            "attributes": attributes,
            "caveats": self.warnings,
            "values": if self.scope == Scope::Inclusive { "incl" } else { "excl" },
            "totals": self.totals,
            "metrics": metrics.collect::<Vec<_>>(),
            "locations": locations.collect::<Vec<_>>(),
        })
    }

    /// For flame graphs: each call path with its own value on all locations, time in microseconds.
    /// Returns the number of paths that it left out because their value is negative.
    pub fn write_folded(
        profile: &Profile,
        metric: Option<&str>,
        out: &mut impl Write,
    ) -> Result<usize, Error> {
        let Definitions { regions, call_paths, .. } = profile.definitions();
        let mut values =
            profile.spent(metric.unwrap_or_else(|| default_metric(profile)), Scope::Exclusive)?;
        let scale = if values.metric().unit == "sec" { 1e6 } else { 1.0 };
        let (mut stack, mut ends, mut negative) = (String::new(), Vec::<usize>::new(), 0);
        for (id, path) in call_paths.iter().enumerate() {
            stack.truncate(path.parent.map_or(0, |parent| ends[parent]));
            if path.parent.is_some() {
                stack.push(';');
            }
            stack += &printable(&regions[path.region].label()).replace(';', ",");
            ends.push(stack.len());
            let value = (values.total(id)?.numbers()[0] * scale).round();
            if !value.is_finite() {
                return Err(profile.not_a_number(&values.metric().name, id));
            }
            negative += usize::from(value < 0.0);
            if value > 0.0 {
                writeln!(out, "{stack} {value}").map_err(Error::Output)?;
            }
        }
        Ok(negative)
    }
}

/// How a format writes a compound value, and whether it has words for infinity and NaN.
struct Notation {
    list: [&'static str; 3],
    finite_only: bool,
}

const CSV: Notation = Notation { list: ["(", " ", ")"], finite_only: false };
const JSON: Notation = Notation { list: ["[", ",", "]"], finite_only: true };

fn write_value(out: &mut impl Write, value: Value, notation: &Notation) -> io::Result<()> {
    match value {
        Value::Integer(0) | Value::Real(0.0) => out.write_all(b"0"),
        Value::Integer(integer) => write!(out, "{integer}"),
        Value::Real(real) if notation.finite_only && !real.is_finite() => out.write_all(b"null"),
        Value::Real(real) if (1e-4..1e16).contains(&real.abs()) => write!(out, "{real}"),
        Value::Real(real) => write!(out, "{real:e}"),
        Value::Compound(parts) => {
            let [open, between, close] = notation.list;
            for (at, part) in parts.iter().enumerate() {
                out.write_all(if at == 0 { open } else { between }.as_bytes())?;
                write_value(out, Value::Real(*part), notation)?;
            }
            out.write_all(close.as_bytes())
        }
    }
}

fn comma(position: usize) -> &'static str {
    if position == 0 { "" } else { "," }
}

/// An object without its closing brace, so that more members can follow.
fn unclosed(object: &serde_json::Value) -> String {
    let mut text = object.to_string();
    text.pop();
    text
}
