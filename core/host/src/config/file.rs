//! The site's and the user's `config.toml`.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Assignment, parse_interval, prefix, user_directory};
use crate::Error;
use crate::error::suggest;

const MAX_BYTES: u64 = 1 << 20;
const KEYS: [&str; 4] = ["interval", "launcher", "without", "plugins"];

/// What settings files say. Flags and the environment come before it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Defaults {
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
        directories.into_iter().flatten().map(|it: PathBuf| it.join("config.toml")).collect()
    }

    pub fn load(files: &[PathBuf]) -> Result<Self, Error> {
        let mut defaults = Self::default();
        for path in files {
            let named = |problem| Error::Usage(format!("{}: {problem}", path.display()));
            if let Some(text) = read_text(path).map_err(named)? {
                defaults.apply(&text, path).map_err(Error::Usage)?;
            }
        }
        Ok(defaults)
    }

    fn apply(&mut self, text: &str, path: &Path) -> Result<(), String> {
        let place = |offset: usize| {
            let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            format!("{}, line {line}", path.display())
        };
        let document = DeTable::parse(text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let start = text.get(..offset).and_then(|it| it.rfind('\n')).map_or(0, |it| it + 1);
            let line = text[start..].lines().next().unwrap_or_default();
            // Word processors put these in, and they look like the real thing.
            let remedy = match line.chars().find(|it| "\u{a0}\u{200b}“”‘’".contains(*it)) {
                Some(odd) => format!("replace U+{:04X} by a plain space or quote", odd as u32),
                None => "correct it to valid TOML".into(),
            };
            format!("{}: {}; {remedy}", place(offset), error.message().trim())
        })?;
        let wrong = |value: &Spanned<DeValue>, problem: &str| {
            format!("{}: {problem}", place(value.span().start))
        };
        for (key, value) in document.get_ref() {
            match key.get_ref().to_ascii_lowercase().as_str() {
                "interval" => {
                    let seconds = parse_interval(&scalar(value).unwrap_or_default());
                    self.interval = Some(seconds.map_err(|problem| wrong(value, &problem))?);
                }
                "launcher" => {
                    let text = value.get_ref().as_str().map(Into::into);
                    self.launcher =
                        Some(text.ok_or_else(|| wrong(value, r#"write launcher = "srun""#))?);
                }
                "without" => {
                    let names =
                        value.get_ref().as_array().and_then(|it| it.iter().map(scalar).collect());
                    self.without =
                        names.ok_or_else(|| wrong(value, r#"write without = ["NAME"]"#))?;
                }
                "plugins" => {
                    let shape = "write [plugins.NAME], and under it lines of OPTION = VALUE";
                    for (plugin, options) in
                        value.get_ref().as_table().ok_or_else(|| wrong(value, shape))?
                    {
                        let table = options.get_ref().as_table();
                        for (option, value) in table.ok_or_else(|| wrong(options, shape))? {
                            self.assignments.push(Assignment {
                                plugin: plugin.get_ref().to_ascii_lowercase(),
                                option: option.get_ref().to_ascii_lowercase(),
                                value: scalar(value).ok_or_else(|| wrong(value, shape))?,
                                origin: place(option.span().start),
                                plugin_may_be_absent: true,
                            });
                        }
                    }
                }
                key => {
                    return Err(wrong(
                        value,
                        &format!("unknown key '{key}'; {}", suggest(key, KEYS)),
                    ));
                }
            }
        }
        Ok(())
    }
}

fn scalar(value: &Spanned<DeValue>) -> Option<String> {
    match value.get_ref() {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(it) => {
            i64::from_str_radix(it.as_str(), it.radix()).ok().map(|it| it.to_string())
        }
        DeValue::Float(number) => Some(number.as_str().into()),
        DeValue::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}

/// `None` if there is no such file, or no way to look for it.
fn read_text(path: &Path) -> Result<Option<String>, String> {
    if !path.exists() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    let opened =
        if path.is_file() { File::open(path) } else { Err(ErrorKind::InvalidInput.into()) };
    opened
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("{error}; make it a readable file, or remove it"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err("it is larger than 1 MiB; shorten or remove it".into());
    }
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") || bytes.contains(&0) {
        return Err("it is UTF-16 or binary; save it as UTF-8".into());
    }
    let text = String::from_utf8(bytes).map_err(|_| "it is not UTF-8; save it as UTF-8")?;
    Ok(Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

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
        Defaults::load(&files).map_err(|error| error.to_string())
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
            (b"\xff\xfei\0", "save it as UTF-8"),
            (deep.as_bytes(), "line 1: "),
            (&[b'#'; 2 << 20], "larger than 1 MiB"),
        ] {
            let error = load(&[content]).unwrap_err();
            assert!(error.contains("0.toml") && error.contains(expected), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_refusal_has_a_line(at in 0..CLEAN.len(), noise in "[\\[\\]=.\"\n{}é0]{1,3}") {
            let text = format!("{}{noise}{}", &CLEAN[..at], &CLEAN[at..]);
            if let Err(error) = Defaults::default().apply(&text, Path::new("f")) {
                prop_assert!(error.starts_with("f, line "), "{}", error);
            }
        }
    }
}
