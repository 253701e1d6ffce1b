//! The nodes' file system and network traffic, and the series of other plugins.

use std::collections::BTreeMap;

use perfrig_machine::MIB;
use perfrig_sdk::{Kind, Scope};

use super::figure::Figure;
use super::reduce::Reduced;
use super::step::PendingStep;
use crate::Job;

fn bytes(label: &str) -> Figure {
    Figure::new(label, 0.0, "B", Scope::Node)
}

/// What each node moved in both directions.
fn by_node(
    job: &Job,
    tables: &[Reduced],
    columns: [&str; 2],
    factor: f64,
) -> BTreeMap<String, f64> {
    let of_node = |table: &Reduced| {
        let whole =
            |name| table.column(name).filter(|it| !it.is_partial && !it.is_impossible)?.amount;
        let bytes = factor * (whole(columns[0])? + whole(columns[1])?);
        Some((job.node(table.table).name.clone(), bytes))
    };
    tables.iter().filter_map(of_node).collect()
}

pub(super) fn add(job: &Job, step: &mut PendingStep) {
    for (series, tables) in std::mem::take(&mut step.tables) {
        match series.as_str() {
            "Filesystem" => {
                step.add_amount(&tables, "ReadMB", bytes("File system read"), MIB);
                step.add_amount(&tables, "WriteMB", bytes("File system written"), MIB);
                step.summary.filesystem_bytes = by_node(job, &tables, ["ReadMB", "WriteMB"], MIB);
            }
            "Network" => add_network(job, step, &tables),
            _ => add_other(job, step, &tables),
        }
    }
}

/// Slurm's sysfs plugin puts bytes into `Packets*`, and packets / 65536 into `*MB`. Read as they
/// are named, its columns would give packets of less than one byte.
fn add_network(job: &Job, step: &mut PendingStep, tables: &[Reduced]) {
    let sum = |columns: [&str; 2]| -> f64 {
        tables.iter().flat_map(|table| columns.map(|name| table.amount(name))).flatten().sum()
    };
    let (packets, mebibytes) = (["PacketsIn", "PacketsOut"], ["InMB", "OutMB"]);
    let (columns, factor, detail) = match sum(mebibytes) * MIB < sum(packets) {
        true => (packets, 1.0, "from the packet columns, where Slurm's sysfs plugin puts bytes"),
        false => (mebibytes, MIB, ""),
    };
    step.summary.network_bytes = by_node(job, tables, columns, factor);
    for (column, label) in columns.into_iter().zip(["Network in", "Network out"]) {
        // After a reading that failed, that plugin's next row repeats all earlier ones.
        let has_gap =
            |table: &Reduced| table.column(column).is_some_and(|column| column.is_partial);
        if columns == packets && tables.iter().any(has_gap) {
            step.summary.notes.push(format!("{label} is left out: a counter fell"));
        } else {
            step.add_amount(tables, column, bytes(label).detail(detail), factor);
        }
    }
}

fn add_other(job: &Job, step: &mut PendingStep, tables: &[Reduced]) {
    let layout = job.layout(tables[0].table);
    for column in &layout.columns {
        let figure = |what: &str, value| {
            let label = format!("{}.{}{what}", layout.name, column.name);
            Figure::new(&label, value, &column.unit, column.scope.unwrap_or(layout.scope))
        };
        if column.kind != Kind::Gauge {
            step.add_amount(tables, &column.name, figure("", 0.0), 1.0);
            continue;
        }
        let reductions = tables.iter().filter_map(|table| table.column(&column.name));
        let means: Vec<f64> = reductions.clone().filter_map(|column| column.mean()).collect();
        let mean = (!means.is_empty()).then(|| means.iter().sum::<f64>() / means.len() as f64);
        let peak = reductions.filter_map(|column| column.peak).reduce(f64::max);
        step.summary.figures.extend(mean.map(|mean| figure(", mean", mean)));
        step.summary.figures.extend(peak.map(|peak| figure(", peak", peak)));
    }
}
