//! A source gives the rows of a time series. This one reads how many processes the node has
//! started; change it to read your own figures.

use std::path::PathBuf;

use perfrig_sdk::{Column, Context, Error, OptionKind, OptionSpec, Plugin, Result};
use perfrig_sdk::{Sample, Scope, Source, Table};

struct Reader {
    file: PathBuf,
    line: String,
}

impl Source for Reader {
    fn open(context: &mut Context) -> Result<Self> {
        let file = context.path("/proc/stat");
        if !file.exists() {
            return Err(Error::unavailable("there is no /proc/stat", "mount /proc"));
        }
        let line = context.options().get("line")?;
        Ok(Self { file, line })
    }

    fn sample(&mut self, sample: &mut Sample) -> Result<()> {
        let text = std::fs::read_to_string(&self.file)?;
        // A cell that is not set counts as not measured. Never make up a 0.
        for (name, value) in text.lines().filter_map(|line| line.split_once(' ')) {
            if name == self.line {
                sample.set("Count", value.parse::<u64>()?);
            }
        }
        Ok(())
    }
}

fn plugin() -> Plugin {
    let lines = OptionKind::Choice(vec!["processes".into(), "ctxt".into()]);
    let line = OptionSpec::new("line", lines, "Which line of /proc/stat is read");
    // perfrig takes the first value off a running total.
    let count = Column::total("Count", "", "What the kernel has counted").integer();
    let table = Table::new("@Name@", Scope::Node).column(count);
    let help = "Processes that the node has started";
    Plugin::new("@name@", env!("CARGO_PKG_VERSION"), help)
        .option(line.default_value("processes"))
        .source::<Reader>([table])
}

perfrig_sdk::export_plugin!(plugin);

#[cfg(test)]
mod tests {
    use perfrig_sdk::testkit::{self, Finding, SourceRig};

    #[test]
    fn it_counts_from_the_start() {
        let root = std::env::temp_dir().join(format!("source-{}", std::process::id()));
        testkit::put(&root, "/proc/stat", "processes 100").unwrap();
        let mut rig = SourceRig::open(super::plugin, &root, &[]).unwrap();
        rig.sample(0.0).unwrap();
        testkit::put(&root, "/proc/stat", "processes 142").unwrap();
        assert_eq!(rig.sample(1.0).unwrap()["Count"], 42.0);
        std::fs::remove_dir_all(root).unwrap();
    }

    #[test]
    fn it_conforms() {
        let findings = testkit::check(super::plugin, &[]);
        assert!(!findings.iter().any(Finding::is_failure), "{findings:#?}");
    }
}
