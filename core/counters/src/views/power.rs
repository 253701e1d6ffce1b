//! Each socket's energy, as likwid-powermeter shows it.

use perfrig_machine::topology::{Topology, position};
use perfrig_sdk::{Error, Group, Hardware};
use serde_json::json;

use super::notes::explain;
use super::sink::{Form, Sink, Written};
use crate::Counted;
use crate::results::Column;
use crate::tables::{self, RULE, Section, number};

const ONE_DIE: &str = "each figure is that of one die; 'perfrig counters -g ENERGY' shows all";

/// Leaves the sockets' energy counters in the group. Gives why none can be counted, if so.
pub fn keep_energy(group: &mut Group) -> Option<&Error> {
    // A core's energy would pass for its socket's.
    group.events.retain(|event| event.unit == "J" && event.pmu != "power_core");
    group.metrics.clear();
    group.events.iter().map(|event| event.absent.as_ref()).min_by_key(Option::is_some)?
}

/// `cpus` stand for their sockets. Also gives whether there is any figure.
pub fn write(
    hardware: &Hardware,
    topology: &Topology,
    cpus: &[u32],
    group: &Group,
    counted: Counted,
    sink: Sink,
) -> (Written, bool) {
    let (tally, seconds) = (&counted.tallies[0], counted.tallies[0].seconds);
    let columns = cpus.iter().map(|cpu| Column::of_cpu(*cpu, seconds, &tally.counts));
    let section = Section::new(1, group, None, &Vec::from_iter(columns));
    let mut text = format!("{}Runtime: {} s\n", tables::header(hardware), number(seconds));
    let mut domains = Vec::new();
    for (at, &cpu) in cpus.iter().enumerate() {
        let socket = position(&topology.sockets, cpu).unwrap_or(0);
        text += &format!("Measure for socket {socket} on CPU {cpu}\n");
        for row in &section.events {
            let Some(joules) = row.cells[at].value() else { continue };
            let (name, watts) = (row.name.split('_').nth(1).unwrap_or(&row.name), joules / seconds);
            text += &format!("Domain {name}:\nEnergy consumed: {} Joules\n", number(joules));
            text += &format!("Power consumed: {} Watt\n", number(watts));
            domains.push(json!({ "socket": socket, "cpu": cpu, "name": name, "joules": joules, "watts": watts }));
        }
        text += RULE;
    }
    let mut notes = explain(&[section]);
    notes.extend(tally.failure.iter().chain(&counted.remarks.notes).cloned());
    // Where each die has a counter, one CPU of the socket sees a part only.
    let is_partial = group.events.iter().any(|event| event.perf.len() > topology.sockets.len());
    notes.extend(is_partial.then(|| ONE_DIE.into()));
    if sink.form == Form::Json {
        let json = json!({ "format": 1, "seconds": seconds, "domains": domains, "notes": notes });
        text = format!("{json:#}\n");
    }
    (sink.finish(&text, notes), !domains.is_empty())
}
