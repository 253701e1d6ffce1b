//! The results of counting on GPUs, for each kernel and in total.

use std::collections::BTreeSet;

use perfrig_sdk::{Breakdown, Count, Event, Group, Hardware, Item, Remarks};
use serde_json::{Value, json};

use super::listings::gpu_header;
use super::notes::{caveat_of, explain, not_counted};
use super::sink::{Form, Sink, Written};
use crate::results::{Column, count_of_value};
use crate::tables::{RULE, Section};

pub struct GpuResults {
    /// Or why nothing was counted.
    pub counts: perfrig_sdk::Result<Vec<Count>>,
    pub breakdown: Option<Breakdown>,
    pub remarks: Remarks,
    pub seconds: f64,
    pub status: u8,
}

/// `seconds` is NaN for a kernel, whose time is among its counts if it is known.
fn section(group: &Group, kernel: Option<&str>, seconds: f64, counts: &[Count]) -> Section {
    let gpus: BTreeSet<_> = counts.iter().map(|count| count.instance).collect();
    let column = |gpu: &Option<u32>| Column {
        cpu: gpu.unwrap_or(0),
        seconds,
        calls: None,
        counts: counts.iter().filter(|count| count.instance == *gpu).cloned().collect(),
    };
    let mut section = Section::new(1, group, kernel, &gpus.iter().map(column).collect::<Vec<_>>());
    for (heading, gpu) in section.columns.iter_mut().zip(gpus) {
        heading.name = gpu.map_or("GPUs".into(), |gpu| format!("GPU {gpu}"));
    }
    section
}

fn kernels(group: &Group, breakdown: &Breakdown) -> Vec<Section> {
    let counts = |item: &Item| {
        let count = |event: &Event| {
            let at = breakdown.columns.iter().position(|column| column.name == event.name);
            let value = at.and_then(|at| item.values[at]).map(|value| count_of_value(event, value));
            let mut count =
                value.unwrap_or_else(|| Count::absent(event, "a kernel has no value for it"));
            count.instance = item.instance;
            count
        };
        group.events.iter().map(count).collect::<Vec<_>>()
    };
    let mut seen = BTreeSet::new();
    let names = breakdown.items.iter().map(|item| &item.name).filter(|name| seen.insert(*name));
    let of = |name: &String| {
        let counts: Vec<_> =
            breakdown.items.iter().filter(|item| item.name == *name).flat_map(counts).collect();
        section(group, Some(name), f64::NAN, &counts)
    };
    names.map(of).collect()
}

impl GpuResults {
    pub fn write(self, group: &Group, hardware: Option<&Hardware>, sink: Sink) -> Written {
        let Self { counts, breakdown, remarks, seconds, status } = self;
        let counts = counts.unwrap_or_else(|why| {
            group.events.iter().map(|event| Count::absent(event, why.to_string())).collect()
        });
        let total = [section(group, None, seconds, &counts)];
        let has_any = counts.iter().any(|count| count.raw.is_some());
        let mut notes = if has_any { explain(&total) } else { not_counted(&total) };
        let sections =
            Vec::from_iter(breakdown.iter().flat_map(|all| kernels(group, all)).chain(total));

        let of_kernels = breakdown.iter().flat_map(|all| &all.caveats);
        let caveats = remarks
            .caveats
            .iter()
            .chain(of_kernels.filter(|caveat| !remarks.caveats.contains(caveat)));
        notes.extend(caveats.map(|caveat| format!("group {}: {caveat}", group.name)));
        notes.extend(group.events.iter().filter_map(caveat_of));
        notes.extend(remarks.notes.into_iter().chain(remarks.warnings));
        let results = match sink.form {
            Form::Json => {
                let results = Vec::from_iter(sections.iter().map(with_gpu_numbers));
                let json = json!({
                    "format": 1, "gpu": hardware, "exit_status": status, "results": results, "notes": notes,
                });
                format!("{json:#}\n")
            }
            Form::Csv => sink.tables(&sections, None),
            Form::Text => {
                hardware.map(gpu_header).unwrap_or_default() + RULE + &sink.tables(&sections, None)
            }
        };
        sink.finish(&results, notes)
    }
}

fn with_gpu_numbers(section: &Section) -> Value {
    let mut json = json!(section);
    let columns = json["columns"].as_array_mut().into_iter().flatten();
    for column in columns.filter_map(Value::as_object_mut) {
        let number = column.remove("cpu").filter(|_| column["name"] != "GPUs");
        column.insert("gpu".into(), number.into());
    }
    json
}
