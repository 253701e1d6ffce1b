//! What `counters` shows without counting.

use perfrig_machine::cpus;
use perfrig_sdk::{Catalog, Event, Group, Hardware, PerfEvent};
use perfrig_settings::format::{printable, table};
use serde_json::{Value, json};

use crate::definition::plain_name;
use crate::tables::{self, RULE};

#[derive(Clone, Copy)]
pub enum Listing<'a> {
    Groups,
    /// Those whose names have this text, or all.
    Events(Option<&'a str>),
    Hardware,
    Explanation,
    Programming,
}

pub struct Listed {
    pub json: Value,
    pub text: String,
}

fn lines(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().map(|text| printable(&text) + "\n").collect()
}

fn details(hardware: &Hardware) -> String {
    let line = |(label, value): &(String, String)| format!("{label}:\t{}\n", printable(value));
    hardware.details.iter().map(line).collect::<String>() + RULE
}

pub(super) fn gpu_header(hardware: &Hardware) -> String {
    let (name, kind) = (printable(&hardware.name), printable(&hardware.kind));
    format!("{RULE}GPU name:\t{name}\nGPU type:\t{kind}\n")
}

impl Listing<'_> {
    pub fn needs_catalog(self) -> bool {
        matches!(self, Self::Groups | Self::Events(_))
    }

    /// `groups` are those that the user has named. A CPU `is_foreign` if it is not this machine's.
    pub fn of_cpu(
        self,
        hardware: &Hardware,
        catalog: Catalog,
        groups: &[Group],
        is_foreign: bool,
    ) -> Listed {
        let (json, text) = match self {
            Self::Groups => return cpu_groups(&catalog, is_foreign),
            Self::Events(search) => return cpu_events(catalog, search),
            Self::Hardware => {
                let header = tables::header(hardware);
                (json!(hardware), header.trim_end_matches(RULE).to_owned() + &details(hardware))
            }
            Self::Explanation => (json!(groups), groups.iter().map(explanation).collect()),
            Self::Programming => {
                let each =
                    (1..).zip(groups).map(|(number, group)| programming(number, group, is_foreign));
                let kind = printable(&hardware.kind);
                (json!(groups), format!("CPU type:\t{kind}\n{}", String::from_iter(each)))
            }
        };
        Listed { json, text }
    }

    pub fn of_gpu(self, hardware: &Hardware, mut catalog: Catalog, groups: &[Group]) -> Listed {
        let kind = printable(&hardware.kind);
        let (json, text) = match self {
            Self::Groups => {
                let rows = Vec::from_iter(
                    catalog.groups.into_iter().map(|group| vec![group.name, group.help]),
                );
                let entries = rows.iter().map(|row| json!({ "name": row[0], "help": row[1] }));
                (entries.collect(), table("", &rows))
            }
            Self::Events(search) => {
                let (wanted, events) =
                    (search.unwrap_or_default().to_lowercase(), &mut catalog.events);
                events.retain(|event| event.name.to_lowercase().contains(&wanted));
                let line = |Event { name, pmu, help, .. }: &Event| format!("{name}, {pmu}, {help}");
                let (count, lines) = (events.len(), lines(events.iter().map(line)));
                let text = format!(
                    "Found {count} metric(s) for {kind}.\nMetric, kind, meaning:\n{lines}Add a suffix, such as \
                     .sum for a counter, .pct for a ratio, or .avg.pct_of_peak_sustained_elapsed for a throughput.\n"
                );
                (json!({ "events": events }), text)
            }
            Self::Hardware => (json!(hardware), gpu_header(hardware) + &details(hardware)),
            Self::Explanation => (json!(groups), groups.iter().map(explanation).collect()),
            Self::Programming => {
                let each: String = groups.iter().map(gpu_programming).collect();
                (json!(groups), format!("GPU type:\t{kind}\n{each}"))
            }
        };
        Listed { json, text }
    }
}

fn cpu_groups(Catalog { groups, countable, .. }: &Catalog, is_foreign: bool) -> Listed {
    let (mut text, mut entries) = (format!("Group name\tDescription\n{RULE}"), Vec::new());
    let width = groups.iter().map(|group| group.name.len()).max().unwrap_or(0);
    for Group { name, help, .. } in groups {
        let is_countable = countable.contains(name);
        let remark = if is_countable || is_foreign { "" } else { " (mostly not countable here)" };
        text += &format!("{:>width$}\t{}{remark}\n", printable(name), printable(help));
        entries.push(json!({ "name": name, "help": help, "countable": is_countable }));
    }
    Listed { json: entries.into(), text }
}

fn cpu_events(Catalog { mut counters, mut events, .. }: Catalog, search: Option<&str>) -> Listed {
    let mut text = if let Some(search) = search {
        events.retain(|event| event.name.to_uppercase().contains(&plain_name(search)));
        counters.clear();
        format!("Found {} event(s) with '{}':\n", events.len(), printable(search))
    } else {
        let listed = lines(counters.iter().map(|(name, pmu)| format!("{name}, {pmu}")));
        format!("This architecture has {} counters.\nCounter, PMU:\n{listed}\n", counters.len())
            + &format!("This architecture has {} events.\n", events.len())
    };
    text += "Event, first counter, encoding:\n";
    let line = |Event { name, counter, help, .. }: &Event| format!("{name}, {counter}, {help}");
    text += &lines(events.iter().map(line));
    text += "Names from sysfs and, if it is installed, from libpfm4 can be counted too.\n";
    Listed { json: json!({ "counters": counters, "events": events }), text }
}

fn explanation(group: &Group) -> String {
    let event = |Event { counter, options, name, caveat, .. }: &Event| {
        vec![format!("{counter}{options}"), name.clone(), caveat.clone().unwrap_or_default()]
    };
    let events = table("  ", &Vec::from_iter(group.events.iter().map(event)));
    let formulas =
        group.metrics.iter().map(|metric| format!("  {} = {}", metric.name, metric.formula));
    let long = lines(group.explanation.lines().map(|line| line.replace('\t', " ")));
    let title = printable(&format!("Group {}: {}", group.name, group.help));
    format!("{title}\nEvents:\n{events}Formulas:\n{}{long}", lines(formulas))
}

fn programming(number: usize, group: &Group, is_foreign: bool) -> String {
    let mut rows =
        vec![["Event", "Counter", "PMU", "Type", "Config", "Remarks"].map(Into::into).into()];
    for event in &group.events {
        for perf in event.perf.iter().map(Some).chain(event.perf.is_empty().then_some(None)) {
            let opened = perf.filter(|_| event.absent.is_none() && !event.indirect);
            rows.push(vec![
                event.name.clone(),
                format!("{}{}", event.counter, event.options),
                event.pmu.clone(),
                opened.map_or("-".into(), |perf| perf.pmu_type.to_string()),
                perf.map_or("-".into(), |perf| format!("{:#x}", perf.config)),
                remarks(event, perf, is_foreign).join("; "),
            ]);
        }
    }
    let notes = lines(group.caveats.iter().map(|caveat| format!("Note: {caveat}")));
    format!("Group {number}: {}\n{}{notes}", printable(&group.name), table("", &rows))
}

fn remarks(event: &Event, perf: Option<&PerfEvent>, is_foreign: bool) -> Vec<String> {
    let mut remarks = Vec::new();
    let mut add = |holds: bool, remark: &str| remarks.extend(holds.then(|| remark.to_owned()));
    if let Some(perf) = perf {
        add(perf.config1 != 0 && !event.indirect, &format!("config1={:#x}", perf.config1));
        add(perf.config2 != 0 && !event.indirect, &format!("config2={:#x}", perf.config2));
        add(perf.exclude_kernel, "user mode");
        let serves = cpus::format(&perf.serves.iter().copied().collect());
        add(!serves.is_empty(), &format!("for CPUs {serves}"));
    }
    add(event.indirect, "read by the backend");
    add(event.help.starts_with("generic=") && !event.indirect, "generic event");
    add(perf.is_none() && event.help.contains("alias="), "config from sysfs");
    remarks.extend(event.caveat.clone());
    remarks.extend(event.absent.as_ref().filter(|_| !is_foreign).map(|why| why.reason().into()));
    remarks
}

fn gpu_programming(group: &Group) -> String {
    let row = |event: &Event| vec![event.counter.clone(), event.name.clone(), event.help.clone()];
    let events = table("", &Vec::from_iter(group.events.iter().map(row)));
    let facts = group.constants.iter().map(|(name, value)| format!("{name}: {value}"));
    let refusal = group.events.iter().find_map(|event| Some(event.absent.as_ref()?.to_string()));
    let notes = group.caveats.iter().chain(&refusal).map(|note| format!("Note: {note}"));
    format!("Group 1: {}\n{events}{}", printable(&group.name), lines(facts.chain(notes)))
}
