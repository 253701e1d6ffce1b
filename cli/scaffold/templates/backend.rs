//! A backend opens and reads counters. This one takes two from /proc/stat; change it to read
//! your own hardware's.

use std::path::PathBuf;

use perfrig_sdk::{Backend, Context, Count, Error, Event, Group};
use perfrig_sdk::{Plugin, Program, Result, Scope};

struct Counters {
    file: PathBuf,
    /// Each event, with its counter at the start.
    started: Vec<(Event, Option<u64>)>,
}

impl Counters {
    fn counter(&self, event: &Event) -> Option<u64> {
        let text = std::fs::read_to_string(&self.file).ok()?;
        let mut lines = text.lines();
        let value = lines.find_map(|line| line.strip_prefix(&event.name))?;
        value.trim().parse().ok()
    }

    fn count(&self, (event, start): &(Event, Option<u64>)) -> Count {
        let grown = || self.counter(event)?.checked_sub((*start)?);
        let mut count = match grown() {
            Some(grown) => Count::new(event, grown),
            None => Count::absent(event, "the kernel does not count it"),
        };
        // These counters do not tell the program from the rest of the node.
        count.scope = Scope::Node;
        count
    }
}

impl Backend for Counters {
    fn open(context: &mut Context) -> Result<Self> {
        let (file, started) = (context.path("/proc/stat"), Vec::new());
        if !file.exists() {
            return Err(Error::unavailable("there is no /proc/stat", "mount /proc"));
        }
        Ok(Self { file, started })
    }

    fn start(&mut self, group: &Group, _program: &Program) -> Result<()> {
        for event in &group.events {
            self.started.push((event.clone(), self.counter(event)));
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Vec<Count>> {
        let counts = self.started.iter().map(|started| self.count(started));
        Ok(counts.collect())
    }
}

fn plugin() -> Plugin {
    let events = [
        Event::new("ctxt", "", "Context switches on any CPU"),
        Event::new("processes", "", "Processes and threads that were started"),
    ];
    let help = "The scheduler's counters";
    let group = Group::new("@NAME@", help, events);
    let plugin = Plugin::new("@name@", env!("CARGO_PKG_VERSION"), help);
    plugin.backend::<Counters>([group])
}

perfrig_sdk::export_plugin!(plugin);

#[cfg(test)]
mod tests {
    use perfrig_sdk::testkit::{self, BackendRig, Finding};

    #[test]
    fn it_counts_from_the_start() {
        let root = std::env::temp_dir().join(format!("backend-{}", std::process::id()));
        testkit::put(&root, "/proc/stat", "ctxt 100").unwrap();
        let mut rig = BackendRig::open(super::plugin, &root, &[]).unwrap();
        rig.start("@NAME@").unwrap();
        testkit::put(&root, "/proc/stat", "ctxt 142").unwrap();
        let counts = rig.read().unwrap();
        assert_eq!((counts[0].raw, counts[1].raw), (Some(42), None));
        std::fs::remove_dir_all(root).unwrap();
    }

    #[test]
    fn it_conforms() {
        let findings = testkit::check(super::plugin, &[]);
        assert!(!findings.iter().any(Finding::is_failure), "{findings:#?}");
    }
}
