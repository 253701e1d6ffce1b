//! A source for the kernel's pressure-stall information: for how long tasks have waited for a
//! CPU, for memory or for I/O.

use std::path::PathBuf;

use perfrig_sdk::{Column, Context, Error, OptionKind, OptionSpec, Plugin, Result};
use perfrig_sdk::{Sample, Scope, Source, Table};

/// Each column, with its file in /proc/pressure.
const RESOURCES: [(&str, &str); 3] = [("CPU", "cpu"), ("Memory", "memory"), ("IO", "io")];

struct Pressure {
    directory: PathBuf,
    /// The word that starts the line to read.
    stall: String,
}

impl Pressure {
    /// A line is `some avg10=0.12 avg60=0.05 avg300=0.01 total=123456`, in microseconds.
    fn seconds(&self, file: &str) -> Option<f64> {
        let text = std::fs::read_to_string(self.directory.join(file)).ok()?;
        let line = text.lines().find(|line| line.starts_with(&self.stall))?;
        Some(line.split_once("total=")?.1.trim().parse::<u64>().ok()? as f64 * 1e-6)
    }
}

impl Source for Pressure {
    fn open(context: &mut Context) -> Result<Self> {
        let (directory, stall) = (context.path("/proc/pressure"), context.options().get("stall")?);
        let source = Self { directory, stall };
        if source.seconds("io").is_none() {
            let reason = "the kernel keeps no pressure-stall information";
            return Err(Error::unavailable(reason, "boot it with psi=1"));
        }
        Ok(source)
    }

    fn sample(&mut self, sample: &mut Sample) -> Result<()> {
        for (column, file) in RESOURCES {
            // The kernel writes 0 for this one, without measuring it.
            let is_undefined = file == "cpu" && self.stall == "full";
            if let Some(seconds) = self.seconds(file).filter(|_| !is_undefined) {
                sample.set(column, seconds);
            }
        }
        Ok(())
    }
}

fn plugin() -> Plugin {
    let kinds = OptionKind::Choice(vec!["some".into(), "full".into()]);
    let stall = OptionSpec::new("stall", kinds, "Whether some tasks must be waiting, or all");
    let column = |(name, file)| Column::total(name, "s", &format!("Time stalled on {file}"));
    let table =
        RESOURCES.map(column).into_iter().fold(Table::new("Pressure", Scope::Node), Table::column);
    Plugin::new("pressure", "1.0.0", "Time in which the node's tasks were stalled")
        .option(stall.default_value("some"))
        .source::<Pressure>([table])
}

perfrig_sdk::export_plugin!(plugin);
