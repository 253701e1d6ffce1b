#![forbid(unsafe_code)]

use std::{ops::Range, path::Path};

use perfrig_sdk::{Column, Contents, Options, Plugin, RecordedNode, Result};
use perfrig_sdk::{Rows, Scope, Store, Table};

/// `<node>.watts` has a Unix time and a power on each line.
struct Logbook(Vec<(u64, Option<f64>)>);

impl Store for Logbook {
    fn open(path: &Path, _: &Options, contents: &mut Contents) -> Result<Option<Self>> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(node) = name.strip_suffix(".watts") else { return Ok(None) };
        let mut lines = Vec::new();
        for line in std::fs::read_to_string(path)?.lines() {
            let (time, watts) = line.split_once(' ').unwrap_or((line, ""));
            lines.push((time.parse()?, watts.parse().ok()));
        }
        let power = Column::gauge("Power", "W", "Power at the socket");
        contents.node(RecordedNode::new("0", node));
        contents.table(&Table::new("Energy", Scope::Node).column(power), None, lines.len() as u64);
        Ok(Some(Logbook(lines)))
    }

    fn read(&mut self, _table: usize, range: Range<u64>, rows: &mut Rows) -> Result<()> {
        for &(time, watts) in &self.0[range.start as usize..range.end as usize] {
            rows.push((time - self.0[0].0) as f64, time, [watts.map(Into::into)]);
        }
        Ok(())
    }
}

fn plugin() -> Plugin {
    Plugin::new("logbook", "1.0.0", "The logs of the site's power meters").store::<Logbook>()
}

perfrig_sdk::export_plugin!(plugin);
