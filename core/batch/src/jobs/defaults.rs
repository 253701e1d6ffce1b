//! `[jobs]` in `config.toml`.

use std::path::{Path, PathBuf};

use perfrig_settings::{Defaults, Entry};

use crate::jobs::script::{Resources, parse_name, parse_option, parse_time};

const KEYS: [&str; 6] = ["template", "time", "partition", "account", "modules", "sbatch"];

/// For the job scripts that perfrig generates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobDefaults {
    pub template: Option<PathBuf>,
    pub resources: Resources,
}

type Parse = fn(&str) -> Result<String, &'static str>;

impl JobDefaults {
    pub fn load(files: &[PathBuf]) -> Result<Self, String> {
        let mut jobs = Self::default();
        Defaults::load(files, &mut |table, file| jobs.apply(table, file)).map(|_| jobs)
    }

    pub fn apply(&mut self, table: &Entry, file: &Path) -> Result<(), String> {
        let shape = "write [jobs], and under it lines of KEY = VALUE";
        for entry in table.table().ok_or_else(|| table.wrong(shape))? {
            // An empty value takes back an earlier file's.
            let one = |parse: Parse| {
                let text =
                    entry.scalar().ok_or_else(|| entry.wrong("write one value, in quotes"))?;
                let parsed = (!text.is_empty()).then(|| parse(&text));
                parsed.transpose().map_err(|why| entry.wrong(why))
            };
            let list = |parse: Parse| {
                let texts =
                    entry.list().ok_or_else(|| entry.wrong(r#"write a list, as in ["A"]"#))?;
                let parsed: Result<Vec<_>, _> = texts.iter().map(|text| parse(text)).collect();
                parsed.map_err(|why| entry.wrong(why))
            };
            match entry.key.to_ascii_lowercase().as_str() {
                "template" => {
                    let beside = |name| file.with_file_name("").join(name);
                    self.template = one(|text| Ok(text.into()))?.map(beside);
                }
                "time" => self.resources.time = one(parse_time)?,
                "partition" => self.resources.partition = one(parse_name)?,
                "account" => self.resources.account = one(parse_name)?,
                "modules" => self.resources.modules = list(parse_name)?,
                "sbatch" => self.resources.options = list(parse_option)?,
                _ => return Err(entry.unknown(&KEYS)),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistakes_name_the_line_and_the_remedy() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (line, expected) in [
            ("time = 'soon'", "line 2: write a time limit"),
            ("module = 1", "did you mean 'modules'?"),
        ] {
            std::fs::write(&file, format!("[jobs]\n{line}")).unwrap();
            let error = JobDefaults::load(&[file.path().into()]).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
