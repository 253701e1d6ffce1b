//! A backend with events and a group of its own: where the kernel has placed new pages.

use std::path::PathBuf;

use perfrig_sdk::{Backend, Context, Count, Error, Event, Group, Metric, OptionKind, OptionSpec};
use perfrig_sdk::{Plugin, Program, Result, Results, Scope};

struct Numa {
    /// Lines such as `numa_hit 1234`, for one NUMA domain or for all.
    file: PathBuf,
    /// Each event, with its counter at the start.
    started: Vec<(Event, Option<u64>)>,
    latest: Vec<Count>,
}

/// The kernel has two spellings for some of them.
fn counter(text: &str, event: &Event) -> Option<u64> {
    let other = event.name.strip_prefix("numa_").map(|kind| format!("{kind}_node"));
    let mut lines = text.lines().filter_map(|line| line.split_once(' '));
    lines.find(|(name, _)| *name == event.name || Some(*name) == other.as_deref())?.1.parse().ok()
}

impl Backend for Numa {
    fn open(context: &mut Context) -> Result<Self> {
        let file = match context.options().optional::<u32>("domain")? {
            Some(number) => format!("/sys/devices/system/node/node{number}/numastat"),
            None => "/proc/vmstat".into(),
        };
        if !context.path(&file).exists() {
            let remedy = "name a domain that 'perfrig topology' lists";
            return Err(Error::unavailable(format!("there is no {file}"), remedy));
        }
        Ok(Self { file: context.path(file), started: Vec::new(), latest: Vec::new() })
    }

    fn start(&mut self, group: &Group, _program: &Program) -> Result<()> {
        let text = std::fs::read_to_string(&self.file)?;
        self.started =
            group.events.iter().map(|event| (event.clone(), counter(&text, event))).collect();
        Ok(())
    }

    fn read(&mut self) -> Result<Vec<Count>> {
        let text = std::fs::read_to_string(&self.file)?;
        let count = |(event, start): &(Event, Option<u64>)| {
            let grown = start.and_then(|start| counter(&text, event)?.checked_sub(start));
            let mut count = match grown {
                Some(pages) => Count::new(event, pages),
                None => Count::absent(event, "the kernel does not count it, or has reset it"),
            };
            // Other programs' pages are in it too.
            count.scope = Scope::Node;
            count
        };
        self.latest = self.started.iter().map(count).collect();
        Ok(self.latest.clone())
    }

    fn finish(&mut self, results: &mut Results) -> Result<()> {
        let value = |name| self.latest.iter().find(|count| count.event == name)?.value();
        if let (Some(local), Some(other)) = (value("numa_local"), value("numa_other")) {
            let share = 100.0 * local / (local + other);
            results.metrics.push(Metric::new("Local pages", share, "%", Scope::Node));
        }
        Ok(())
    }
}

fn plugin() -> Plugin {
    let events = [
        Event::new("numa_local", "pages", "Allocated by a CPU of the same domain"),
        Event::new("numa_other", "pages", "Allocated by a CPU of another domain"),
        Event::new("numa_miss", "pages", "Allocated here because the preferred domain was full"),
    ];
    Plugin::new("numa", "1.0.0", "The kernel's counters of page placement")
        .option(OptionSpec::new("domain", OptionKind::Integer, "Count one NUMA domain, not all"))
        .backend::<Numa>([Group::new("PLACEMENT", "Where new pages were placed", events)])
}

perfrig_sdk::export_plugin!(plugin);
