//! The site's and the user's `config.toml`.

use std::path::{Path, PathBuf};

use perfrig_machine::{prefix, user_directory};

use crate::{Document, Entry, parse_interval, read_text};

const KEYS: [&str; 6] = ["backend", "interval", "launcher", "without", "plugins", "jobs"];
const NO_LIST: &str = r#"an option takes no list; write its value as for --set, such as "a,b""#;

/// A value for one option of one plugin.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub plugin: String,
    pub option: String,
    pub value: String,
    /// The flag, or the file and line, that gave it.
    pub origin: String,
    /// A settings file may serve machines that lack the plugin.
    pub plugin_may_be_absent: bool,
}

/// Reads a `[jobs]` table of the given file. Its values are in Slurm's forms.
pub type ReadJobs<'a> = &'a mut dyn FnMut(&Entry, &Path) -> Result<(), String>;

/// What settings files say. Flags and the environment come before it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Defaults {
    pub backend: Option<String>,
    pub interval: Option<f64>,
    pub launcher: Option<String>,
    /// Sources and backends to leave out.
    pub without: Vec<String>,
    pub assignments: Vec<Assignment>,
}

impl Defaults {
    /// The files that are read if they exist. A later one wins.
    pub fn files() -> Vec<PathBuf> {
        let installed = prefix().map(|prefix| prefix.join("etc/perfrig"));
        let directories =
            [Some("/etc/perfrig".into()), installed, user_directory("XDG_CONFIG_HOME", ".config")];
        directories.into_iter().flatten().map(|path: PathBuf| path.join("config.toml")).collect()
    }

    pub fn load(files: &[PathBuf], jobs: ReadJobs) -> Result<Self, String> {
        let mut defaults = Self::default();
        for path in files.iter().filter(|path| path.exists()) {
            read_text(path).and_then(|text| defaults.apply(&text, path, jobs))?;
        }
        Ok(defaults)
    }

    fn apply(&mut self, text: &str, path: &Path, jobs: ReadJobs) -> Result<(), String> {
        for entry in Document::parse(text, path)?.entries() {
            match entry.key.to_ascii_lowercase().as_str() {
                "backend" => {
                    self.backend = Some(
                        entry.scalar().ok_or_else(|| entry.wrong(r#"write backend = "NAME""#))?,
                    )
                }
                "interval" => {
                    let seconds = parse_interval(&entry.scalar().unwrap_or_default());
                    self.interval = Some(seconds.map_err(|problem| entry.wrong(problem))?);
                }
                "launcher" => {
                    self.launcher = Some(
                        entry.scalar().ok_or_else(|| entry.wrong(r#"write launcher = "srun""#))?,
                    )
                }
                "without" => {
                    self.without =
                        entry.list().ok_or_else(|| entry.wrong(r#"write without = ["NAME"]"#))?
                }
                "plugins" => {
                    let shape = "write [plugins.NAME], and under it lines of OPTION = VALUE";
                    for plugin in entry.table().ok_or_else(|| entry.wrong(shape))? {
                        for option in plugin.table().ok_or_else(|| plugin.wrong(shape))? {
                            let is_list = option.list().is_some();
                            let shape = if is_list { NO_LIST } else { shape };
                            self.assignments.push(Assignment {
                                plugin: plugin.key.to_ascii_lowercase(),
                                option: option.key.to_ascii_lowercase(),
                                value: option.scalar().ok_or_else(|| option.wrong(shape))?,
                                origin: option.place(),
                                plugin_may_be_absent: true,
                            });
                        }
                    }
                }
                "jobs" => jobs(&entry, path)?,
                _ => return Err(entry.unknown(&KEYS)),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CLEAN: &str = "interval = \"20ms\"\nwithout = [\"a\"]\n\n[plugins.p]\ncount = 1_000\n";

    fn load(contents: &[&[u8]]) -> Result<Defaults, String> {
        let directory = tempfile::tempdir().unwrap();
        let write = |(number, content): (usize, &&[u8])| {
            let path = directory.path().join(format!("{number}.toml"));
            std::fs::write(&path, content).unwrap();
            path
        };
        let files: Vec<_> = contents.iter().enumerate().map(write).collect();
        Defaults::load(&files, &mut |_, _| Ok(()))
    }

    #[test]
    fn files_work_as_people_save_them() {
        for text in [
            CLEAN.into(),
            format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
            CLEAN.replace('\n', "\r"),
            CLEAN.replace(' ', "\t"),
            CLEAN.replace("interval", "Interval").replace("plugins.p", "PLUGINS.P"),
        ] {
            let defaults = load(&[text.as_bytes()]).unwrap();
            assert_eq!((defaults.interval, defaults.without), (Some(0.02), vec!["a".into()]));
            let [Assignment { plugin, value, origin, .. }] = &defaults.assignments[..] else {
                panic!("one assignment")
            };
            assert_eq!([plugin, value], ["p", "1000"]);
            assert!(origin.ends_with("0.toml, line 5"), "{origin}");
        }
    }

    #[test]
    fn a_later_file_wins() {
        let defaults = load(&[CLEAN.as_bytes(), b"interval = 2"]).unwrap();
        assert_eq!((defaults.interval, defaults.without.len()), (Some(2.0), 1));
    }

    #[test]
    fn mistakes_name_the_line_and_the_remedy() {
        let deep = format!("without = {}", "[".repeat(100_000));
        for (content, expected) in [
            (&b"\nintervall = 1"[..], "line 2: unknown key 'intervall'; did you mean 'interval'?"),
            (b"interval = 10ms", "line 1: "),
            ("\ninterval\u{a0}= 1".as_bytes(), "replace U+00A0 by a plain space"),
            (b"interval = \"1ms\"", "line 1: the interval must be between"),
            (b"[plugins]\nsensor = 1", "line 2: write [plugins.NAME]"),
            (b"[plugins.p]\nnames = [\"a\"]", "line 2: an option takes no list"),
            (b"i\0", "save it as UTF-8"),
            (deep.as_bytes(), "line 1: "),
            (&[b'#'; 2 << 20], "larger than 1 MiB"),
        ] {
            let error = load(&[content]).unwrap_err();
            assert!(error.contains("0.toml") && error.contains(expected), "{error}");
        }
    }

    proptest! {
        #[test]
        fn every_refusal_has_a_line(at in 0..CLEAN.len(), noise in "[\\[\\]=.\"\n{}é0]{1,3}") {
            let text = format!("{}{noise}{}", &CLEAN[..at], &CLEAN[at..]);
            if let Err(error) = Defaults::default().apply(&text, Path::new("f"), &mut |_, _| Ok(())) {
                prop_assert!(error.starts_with("f, line "), "{}", error);
            }
        }
    }
}
