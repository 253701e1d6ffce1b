//! What `counters` prints without counting.

use std::fmt::Write;
use std::path::Path;

use perfrig_counters::tables::{self, RULE};
use perfrig_experiment::{Durability, write_file};
use perfrig_host::counting::Processor;
use perfrig_machine::cpus;
use perfrig_sdk::{Catalog, Event, Group, Hardware, PerfEvent};
use perfrig_settings::format::printable;
use serde_json::{Value, json};

use super::Args;
use crate::output::{Failure, table};

/// The listing that the flags ask for, as JSON and as text.
pub fn chosen(
    args: &Args,
    processor: &mut Processor,
    groups: &[Group],
) -> Result<Option<(Value, String)>, Failure> {
    let hardware = processor.hardware.clone();
    Ok(Some(if args.list_groups {
        let Catalog { groups, countable, .. } = processor.catalog()?;
        let entry = |it: &Group| json!({ "name": it.name, "help": it.help, "countable": countable.contains(&it.name) });
        let mut text = format!("Group name\tDescription\n{RULE}");
        let width = groups.iter().map(|group| group.name.len()).max().unwrap_or(0);
        for Group { name, help, .. } in &groups {
            let is_out = args.arch.is_none() && !countable.contains(name);
            let remark = if is_out { " (mostly not countable here)" } else { "" };
            let _ = writeln!(text, "{:>width$}\t{}{remark}", printable(name), printable(help));
        }
        (groups.iter().map(entry).collect(), text)
    } else if args.list_events || args.search.is_some() {
        events(processor.catalog()?, args.search.as_deref())
    } else if args.info {
        (json!(hardware), info(&hardware))
    } else if args.explain {
        (json!(groups), groups.iter().map(explanation).collect())
    } else if args.dry_run {
        let each =
            groups.iter().zip(1..).map(|(group, at)| programming(at, group, args.arch.is_some()));
        (
            json!(groups),
            format!("CPU type:\t{}\n{}", printable(&hardware.kind), each.collect::<String>()),
        )
    } else {
        return Ok(None);
    }))
}

fn events(mut catalog: Catalog, search: Option<&str>) -> (Value, String) {
    let mut text = String::new();
    if let Some(search) = search {
        let wanted = search.to_uppercase().replace(['.', '-'], "_");
        catalog.events.retain(|event| event.name.to_uppercase().contains(&wanted));
        catalog.counters.clear();
        let _ =
            writeln!(text, "Found {} event(s) with '{}':", catalog.events.len(), printable(search));
    } else {
        let _ = writeln!(
            text,
            "This architecture has {} counters.\nCounter, PMU:",
            catalog.counters.len()
        );
        catalog.counters.iter().for_each(|(name, pmu)| _ = writeln!(text, "{name}, {pmu}"));
        let _ = writeln!(text, "\nThis architecture has {} events.", catalog.events.len());
    }
    text += "Event, first counter, encoding:\n";
    for Event { name, counter, help, .. } in &catalog.events {
        text += &(printable(&format!("{name}, {counter}, {help}")) + "\n");
    }
    text += "Names from sysfs and, if it is installed, from libpfm4 can be counted too.\n";
    (json!({ "counters": catalog.counters, "events": catalog.events }), text)
}

fn info(hardware: &Hardware) -> String {
    let line = |(label, value): &(String, String)| format!("{label}:\t{}\n", printable(value));
    let header = tables::header(hardware);
    let details: String = hardware.details.iter().map(line).collect();
    format!("{}{details}{RULE}", header.strip_suffix(RULE).unwrap_or(&header))
}

pub fn explanation(group: &Group) -> String {
    let event = |it: &Event| {
        vec![
            format!("{}{}", it.counter, it.options),
            it.name.clone(),
            it.caveat.clone().unwrap_or_default(),
        ]
    };
    let events: Vec<_> = group.events.iter().map(event).collect();
    let metrics: Vec<_> =
        group.metrics.iter().map(|it| vec![format!("{} = {}", it.name, it.formula)]).collect();
    let long: String =
        group.explanation.lines().map(|it| printable(&it.replace('\t', " ")) + "\n").collect();
    let title = printable(&format!("Group {}: {}", group.name, group.help));
    format!("{title}\nEvents:\n{}Formulas:\n{}{long}", table("  ", &events), table("  ", &metrics))
}

fn programming(number: usize, group: &Group, is_foreign: bool) -> String {
    let mut rows =
        vec![["Event", "Counter", "PMU", "Type", "Config", "Remarks"].map(String::from).to_vec()];
    for event in &group.events {
        let row = |perf: Option<&PerfEvent>| {
            let mut remarks: Vec<String> = Vec::new();
            if let Some(perf) = perf {
                let extra = [("config1", perf.config1), ("config2", perf.config2)];
                remarks.extend(
                    extra
                        .iter()
                        .filter(|it| it.1 != 0 && !event.indirect)
                        .map(|it| format!("{}={:#x}", it.0, it.1)),
                );
                remarks.extend(perf.exclude_kernel.then(|| "user mode".into()));
                let serves = cpus::format(&perf.serves.iter().copied().collect());
                remarks.extend((!serves.is_empty()).then(|| format!("for CPUs {serves}")));
            }
            remarks.extend(event.indirect.then(|| "read by the backend".into()));
            let is_generic = event.help.starts_with("generic=") && !event.indirect;
            remarks.extend(is_generic.then(|| "generic event".into()));
            remarks.extend(
                (perf.is_none() && event.help.contains("alias="))
                    .then(|| "config from sysfs".into()),
            );
            remarks.extend(event.caveat.clone());
            remarks
                .extend(event.absent.as_ref().filter(|_| !is_foreign).map(|it| it.reason().into()));
            let pmu_type = perf
                .filter(|_| event.absent.is_none() && !event.indirect)
                .map(|it| it.pmu_type.to_string());
            let config = perf.map(|it| format!("{:#x}", it.config));
            let [pmu_type, config] = [pmu_type, config].map(|it| it.unwrap_or("-".into()));
            let counter = format!("{}{}", event.counter, event.options);
            vec![
                event.name.clone(),
                counter,
                event.pmu.clone(),
                pmu_type,
                config,
                remarks.join("; "),
            ]
        };
        rows.extend(
            event.perf.iter().map(Some).chain(event.perf.is_empty().then_some(None)).map(row),
        );
    }
    let caveats: String = group.caveats.iter().map(|it| format!("Note: {it}\n")).collect();
    format!("Group {number}: {}\n{}{caveats}", printable(&group.name), table("", &rows))
}

pub fn write_headers(directory: &Path) -> Result<(), Failure> {
    let failed =
        |message: String| Failure { message: format!("--write-headers: {message}"), status: 1 };
    let files = perfrig_marker::HEADERS.map(|(name, text)| (directory.join(name), text));
    let is_foreign =
        |path: &Path| std::fs::read_to_string(path).is_ok_and(|it| !it.contains("perfrig"));
    if let Some((path, _)) = files.iter().find(|(path, _)| is_foreign(path)) {
        return Err(failed(format!(
            "{} is not perfrig's; choose another directory",
            path.display()
        )));
    }
    std::fs::create_dir_all(directory)
        .map_err(|error| failed(format!("cannot make {}: {error}", directory.display())))?;
    files.iter().try_for_each(|(path, text)| {
        write_file(path, text.as_bytes(), 0o666, Durability::Cached)
            .map_err(|why| failed(why.to_string()))
    })
}
