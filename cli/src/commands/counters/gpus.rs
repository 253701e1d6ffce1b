//! `counters -G` and `-W`: hardware counters of GPUs, for each kernel and in total.

use std::collections::BTreeSet;

use perfrig_counters::results::{Column, count_of_value};
use perfrig_counters::tables::{RULE, Section};
use perfrig_experiment::Settings;
use perfrig_host::Plugins;
use perfrig_host::counting::{CountedOnDevices, Devices};
use perfrig_sdk::{Breakdown, Count, Event, Group, Hardware, Item};
use perfrig_settings::format::printable;
use serde_json::{Value, json};

use super::sink::{Form, Sink};
use super::{Args, explain, listings};
use crate::commands::run::failure;
use crate::output::{self, Failure, table};
use crate::placement::{final_status, usage};

/// Above what any node has.
const MOST_GPUS: u32 = 64;

#[derive(clap::Args)]
pub struct GpuArgs {
    /// The GPUs to measure, as in 0,2-3, numbered as the program's CUDA does [default: all]
    #[arg(short = 'G', long = "gpus", value_name = "LIST", value_parser = parse_list)]
    list: Option<BTreeSet<u32>>,

    /// What to count for each GPU kernel: a group or METRIC,...; with -G, -a and -e list them
    #[arg(short = 'W', long = "gpugroup", value_name = "GROUP")]
    gpu_groups: Vec<String>,
}

fn parse_list(text: &str) -> Result<BTreeSet<u32>, String> {
    let list = perfrig_machine::cpus::parse(text);
    let list = list.filter(|it| it.last().is_some_and(|last| *last < MOST_GPUS));
    list.ok_or(format!("write numbers below {MOST_GPUS}, as in 0,2-3"))
}

impl GpuArgs {
    pub fn are_given(&self) -> bool {
        self.list.is_some() || !self.gpu_groups.is_empty()
    }
}

fn refuse_cpu_flags(args: &Args) -> Result<(), Failure> {
    let apart = "counting on a GPU makes the CPUs wait for each kernel; count them in another run";
    let clashes = [
        (!args.groups.is_empty(), "-g", apart),
        (args.cpus.is_some(), "-c", apart),
        (args.pin.is_some(), "-C", "put 'perfrig pin -c LIST' before the program"),
        (args.stethoscope.is_some(), "-S", "GPUs are counted inside a program"),
        (args.timeline.is_some(), "-t", "'perfrig run' records GPUs over time"),
        (args.gpus.gpu_groups.len() > 1, "a second -W", "list all metrics in one, or run twice"),
    ];
    match clashes.iter().find(|it| it.0) {
        Some((_, flag, remedy)) => {
            Err(usage(format!("{flag} does not go with -G or -W: {remedy}")))
        }
        None => Ok(()),
    }
}

fn header(hardware: &Hardware) -> String {
    format!(
        "{RULE}GPU name:\t{}\nGPU type:\t{}\n",
        printable(&hardware.name),
        printable(&hardware.kind)
    )
}

fn dry_run(hardware: &Hardware, group: &Group) -> String {
    let row = |it: &Event| vec![it.counter.clone(), it.name.clone(), it.help.clone()];
    let rows: Vec<_> = group.events.iter().map(row).collect();
    let facts = group.constants.iter().map(|(name, value)| format!("{name}: {value}"));
    let refusal = group.events.iter().find_map(|it| Some(it.absent.as_ref()?.to_string()));
    let notes = group.caveats.iter().chain(&refusal).map(|it| format!("Note: {it}"));
    let lines: String = facts.chain(notes).map(|it| printable(&it) + "\n").collect();
    let (kind, name) = (printable(&hardware.kind), printable(&group.name));
    format!("GPU type:\t{kind}\nGroup 1: {name}\n{}{lines}", table("", &rows))
}

fn listing(
    args: &Args,
    devices: &mut Devices,
    group: Option<&Group>,
) -> Result<Option<(Value, String)>, Failure> {
    let hardware = devices.hardware.clone().map_err(|why| {
        let advice = if args.arch.is_none() { "; or name a chip, as in --arch GH100" } else { "" };
        usage(format!("{why}{advice}"))
    });
    let mut catalog = || devices.catalog().map_err(|why| usage(why.to_string()));
    Ok(Some(if args.list_groups {
        let rows: Vec<_> = catalog()?.groups.into_iter().map(|it| vec![it.name, it.help]).collect();
        (rows.iter().map(|it| json!({ "name": it[0], "help": it[1] })).collect(), table("", &rows))
    } else if args.list_events || args.search.is_some() {
        let (kind, mut events) = (printable(&hardware?.kind), catalog()?.events);
        let wanted = args.search.as_deref().unwrap_or_default().to_lowercase();
        events.retain(|event| event.name.to_lowercase().contains(&wanted));
        let line = |it: &Event| printable(&format!("{}, {}, {}", it.name, it.pmu, it.help)) + "\n";
        let lines: String = events.iter().map(line).collect();
        let advice = "Add a suffix, such as .sum for a counter, .pct for a ratio, or \
                      .avg.pct_of_peak_sustained_elapsed for a throughput.";
        let text = format!(
            "Found {} metric(s) for {kind}.\nMetric, kind, meaning:\n{lines}{advice}\n",
            events.len()
        );
        (json!({ "events": events }), text)
    } else if args.info {
        let hardware = hardware?;
        let line = |(label, value): &(String, String)| format!("{label}:\t{}\n", printable(value));
        (
            json!(hardware),
            header(&hardware) + &hardware.details.iter().map(line).collect::<String>() + RULE,
        )
    } else if let Some(group) = group.filter(|_| args.explain) {
        (json!([group]), listings::explanation(group))
    } else if let Some(group) = group.filter(|_| args.dry_run) {
        (json!([group]), dry_run(&hardware?, group))
    } else {
        return Ok(None);
    }))
}

/// `seconds` is NaN for a kernel, whose time is among its counts if it is known.
fn section(group: &Group, kernel: Option<&str>, seconds: f64, counts: &[Count]) -> Section {
    let gpus: BTreeSet<_> = counts.iter().map(|it| it.instance).collect();
    let column = |gpu: &Option<u32>| Column {
        cpu: gpu.unwrap_or(0),
        seconds,
        calls: None,
        counts: counts.iter().filter(|it| it.instance == *gpu).cloned().collect(),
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
            let at = breakdown.columns.iter().position(|it| it.name == event.name);
            let value = at.and_then(|at| item.values[at]).map(|it| count_of_value(event, it));
            let mut count =
                value.unwrap_or_else(|| Count::absent(event, "a kernel has no value for it"));
            count.instance = item.instance;
            count
        };
        group.events.iter().map(count).collect::<Vec<_>>()
    };
    let mut seen = BTreeSet::new();
    let names = breakdown.items.iter().map(|it| &it.name).filter(|it| seen.insert(*it));
    let of = |name: &String| {
        let counts: Vec<_> =
            breakdown.items.iter().filter(|it| it.name == *name).flat_map(counts).collect();
        section(group, Some(name), f64::NAN, &counts)
    };
    names.map(of).collect()
}

fn measure(args: &Args, devices: Devices, group: &Group) -> Result<u8, Failure> {
    let (mut sink, hardware) = (Sink::open(args)?, devices.hardware.clone().ok());
    let command: Vec<_> = args.command.iter().cloned().map(Into::into).collect();
    let CountedOnDevices { counts, breakdown, remarks, seconds, status } =
        devices.count(group, &command).map_err(failure)?;
    let counts = counts.unwrap_or_else(|why| {
        group.events.iter().map(|event| Count::absent(event, why.to_string())).collect()
    });
    let mut sections = breakdown.iter().flat_map(|it| kernels(group, it)).collect::<Vec<_>>();
    let total = section(group, None, seconds, &counts);
    let mut notes = explain(std::slice::from_ref(&total));
    if counts.iter().all(|it| it.raw.is_none()) {
        notes.retain(|note| note.starts_with("not counted"));
    }
    sections.push(total);

    let limits =
        group.events.iter().filter_map(|it| Some(format!("{}: {}", it.name, it.caveat.as_ref()?)));
    let cut =
        breakdown.iter().flat_map(|it| &it.caveats).filter(|it| !remarks.caveats.contains(it));
    notes.extend(remarks.caveats.iter().chain(cut).map(|it| format!("group {}: {it}", group.name)));
    notes.extend(limits.chain(remarks.notes).chain(remarks.warnings));
    notes.extend(
        args.marker.then(|| "-m: on GPUs the regions are the kernels, not those marked".into()),
    );
    let gap = if sink.is_file() { "" } else { "\n" };
    let results = match sink.form {
        Form::Json => {
            let mut results = json!(sections);
            let columns = results
                .as_array_mut()
                .into_iter()
                .flatten()
                .filter_map(|it| it["columns"].as_array_mut());
            for column in columns.flatten().filter_map(Value::as_object_mut) {
                let number = column.remove("cpu").filter(|_| column["name"] != "GPUs");
                column.insert("gpu".into(), number.into());
            }
            let json = json!({
                "format": 1, "gpu": hardware, "exit_status": status, "results": results, "notes": notes,
            });
            format!("{json:#}\n")
        }
        Form::Csv => sections.iter().map(|it| it.csv(None, args.stats, !sink.is_file())).collect(),
        Form::Text => {
            sink.write(&(hardware.as_ref().map(header).unwrap_or_default() + RULE));
            sections.iter().map(|it| it.text(args.stats, gap)).collect()
        }
    };
    let unwritten = sink.finish(&results).err();
    notes.iter().chain(&unwritten).for_each(|note| output::error(note));
    Ok(final_status(status, unwritten.is_some()))
}

/// Whether `--arch` names a GPU's chip.
pub fn know_arch(args: &Args, plugins: &Plugins, settings: (&Settings, &[String])) -> bool {
    let all = |model| Devices::all(plugins, settings, Some(model), &[]);
    args.arch.as_deref().is_some_and(|model| all(model).iter().any(|it| it.hardware.is_ok()))
}

pub fn run(
    args: &Args,
    plugins: &Plugins,
    settings: (&Settings, &[String]),
) -> Result<u8, Failure> {
    refuse_cpu_flags(args)?;
    let list: Vec<u32> = args.gpus.list.iter().flatten().copied().collect();
    let mut all = Devices::all(plugins, settings, args.arch.as_deref(), &list);
    all.sort_by_key(|it| it.hardware.is_err());
    let none = || usage("no backend counts on GPUs; see 'perfrig plugins' and --without");
    let mut devices = all.into_iter().next().ok_or_else(none)?;
    if let Some(why) = devices.hardware.as_ref().err().filter(|it| it.is_invalid()) {
        return Err(usage(format!("{}: {why}", if args.arch.is_some() { "--arch" } else { "-G" })));
    }
    let group = args.gpus.gpu_groups.first().map(|request| devices.resolve(request));
    let group = group.transpose().map_err(|why| usage(format!("-W: {why}")))?;
    if let Some((json, text)) = listing(args, &mut devices, group.as_ref())? {
        return output::result(args.format, &json, &text).map(|()| 0);
    }
    let group = group
        .ok_or_else(|| usage("say what to count, as in -W FLOPS_DP; -G 0 -a lists the groups"))?;
    if args.command.is_empty() {
        return Err(usage("name a program to measure"));
    }
    measure(args, devices, &group)
}
