#![forbid(unsafe_code)]

use perfrig_sdk::{Column, Context, OptionKind, OptionSpec, Plugin, Result};
use perfrig_sdk::{Sample, Scope, Source, Table};

struct Load(std::path::PathBuf);

impl Source for Load {
    fn open(context: &mut Context) -> Result<Self> {
        Ok(Load(context.path(context.options().get::<String>("file")?)))
    }

    fn sample(&mut self, sample: &mut Sample) -> Result<()> {
        let text = std::fs::read_to_string(&self.0)?;
        let load: f64 = text.split(' ').next().unwrap_or_default().parse()?;
        sample.set("OneMinute", load);
        Ok(())
    }
}

fn plugin() -> Plugin {
    let file = OptionSpec::new("file", OptionKind::Path, "Where the load is read");
    let load = Column::gauge("OneMinute", "tasks", "Load average over one minute");
    Plugin::new("load", "1.0.0", "The node's load average")
        .option(file.default_value("/proc/loadavg"))
        .source::<Load>([Table::new("Load", Scope::Node).column(load)])
}

perfrig_sdk::export_plugin!(plugin);
