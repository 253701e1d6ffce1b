//! Reads a recipe. `docs/strategies.md` describes the keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use perfrig_settings::{Document, Entry, parse_interval};

const KEYS: [&str; 10] = [
    "repetitions",
    "processes",
    "threads",
    "sources",
    "groups",
    "interval",
    "filter",
    "throttle",
    "environment",
    "sweep",
];
const SWEEP_KEYS: [&str; 3] = ["processes", "threads", "environment"];

#[derive(Debug, Default)]
pub struct Recipe {
    pub repetitions: Option<u32>,
    pub processes: Option<u32>,
    pub threads: Option<u32>,
    pub sources: Option<Vec<String>>,
    pub groups: Option<Vec<String>>,
    pub interval: Option<f64>,
    /// With the place that names it.
    pub filter: Option<(PathBuf, String)>,
    pub throttle: Option<bool>,
    pub environment: BTreeMap<String, String>,
    /// The first changes most slowly.
    pub sweeps: Vec<Sweep>,
}

#[derive(Debug)]
pub enum Sweep {
    Processes(Vec<u32>),
    Threads(Vec<u32>),
    Variable(String, Vec<String>),
}

impl Recipe {
    pub fn parse(text: &str, path: &Path) -> Result<Self, String> {
        let (document, mut recipe) = (Document::parse(text, path)?, Self::default());
        for entry in document.entries() {
            let key = entry.key.to_ascii_lowercase();
            let text = |shape: &str| {
                entry.scalar().ok_or_else(|| entry.wrong(format!("write {key} = {shape}")))
            };
            let number = || count(&entry, &text("NUMBER, or put a list under [sweep]")?);
            let names =
                || entry.list().ok_or_else(|| entry.wrong(format!(r#"write {key} = ["NAME"]"#)));
            match key.as_str() {
                "repetitions" => recipe.repetitions = Some(count(&entry, &text("NUMBER")?)?),
                "processes" => recipe.processes = Some(number()?),
                "threads" => recipe.threads = Some(number()?),
                "sources" => {
                    recipe.sources =
                        Some(names()?.iter().map(|name| name.to_ascii_lowercase()).collect())
                }
                "groups" => recipe.groups = Some(names()?),
                "interval" => {
                    recipe.interval =
                        Some(parse_interval(&text(r#""100ms""#)?).map_err(|why| entry.wrong(why))?)
                }
                "filter" => {
                    recipe.filter = Some((
                        path.parent().unwrap_or(path).join(text(r#""FILE""#)?),
                        entry.place(),
                    ))
                }
                "throttle" => {
                    let flag =
                        entry.scalar().and_then(|word| word.to_ascii_lowercase().parse().ok());
                    recipe.throttle =
                        Some(flag.ok_or_else(|| entry.wrong("write throttle = true, or false"))?);
                }
                "environment" => {
                    for variable in variables(&entry, "[environment]")? {
                        let value = variable.scalar().ok_or_else(|| {
                            variable
                                .wrong("give one value, or put a list under [sweep.environment]")
                        })?;
                        recipe.environment.insert(variable.key.into(), value);
                    }
                }
                "sweep" => recipe.sweeps.append(&mut sweeps(&entry)?),
                _ => return Err(entry.unknown(&KEYS)),
            }
        }
        Ok(recipe)
    }
}

fn count(entry: &Entry, text: &str) -> Result<u32, String> {
    let count = text.trim().parse().ok().filter(|count| (1..=1 << 20).contains(count));
    count.ok_or_else(|| {
        entry.wrong(format!("{} cannot be '{text}'; give a whole number from 1", entry.key))
    })
}

fn variables<'a>(entry: &Entry<'a>, heading: &str) -> Result<Vec<Entry<'a>>, String> {
    let variables = entry.table().ok_or_else(|| {
        entry.wrong(format!("write {heading}, and under it lines of NAME = VALUE"))
    })?;
    // In TOML, a key that follows a heading belongs to it.
    if let Some(stray) = variables.iter().find(|variable| KEYS.contains(&variable.key)) {
        return Err(stray.wrong(format!(
            "'{}' would be a variable here; move it above the first [heading]",
            stray.key
        )));
    }
    Ok(variables)
}

fn sweeps(entry: &Entry) -> Result<Vec<Sweep>, String> {
    let values = |axis: &Entry| {
        let values =
            axis.list().or_else(|| Some(vec![axis.scalar()?])).filter(|values| !values.is_empty());
        values.ok_or_else(|| {
            axis.wrong(format!("write {} = [1, 2, 4], with at least one value", axis.key))
        })
    };
    let counts =
        |axis: &Entry| values(axis)?.iter().map(|text| count(axis, text)).collect::<Result<_, _>>();
    let mut sweeps = Vec::new();
    for axis in entry
        .table()
        .ok_or_else(|| entry.wrong("write [sweep], and under it lines such as threads = [1, 2]"))?
    {
        match axis.key.to_ascii_lowercase().as_str() {
            "processes" => sweeps.push(Sweep::Processes(counts(&axis)?)),
            "threads" => sweeps.push(Sweep::Threads(counts(&axis)?)),
            "environment" => {
                for variable in variables(&axis, "[sweep.environment]")? {
                    sweeps.push(Sweep::Variable(variable.key.into(), values(&variable)?));
                }
            }
            key if KEYS.contains(&key) => {
                return Err(axis
                    .wrong(format!("'{key}' cannot be swept; move it above the first [heading]")));
            }
            _ if !axis.key.contains(char::is_lowercase) => {
                return Err(axis.wrong(format!(
                    "unknown key '{}'; put a variable under [sweep.environment]",
                    axis.key
                )));
            }
            _ => return Err(axis.unknown(&SWEEP_KEYS)),
        }
    }
    Ok(sweeps)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_mistake_is_named_with_its_line_and_its_remedy() {
        for (text, message) in [
            (
                "\nrepetitons = 3",
                "r, line 2: unknown key 'repetitons'; did you mean 'repetitions'?",
            ),
            ("[sweep]\nthread = [1]", "r, line 2: unknown key 'thread'; did you mean 'threads'?"),
            ("[sweep]\nSIZE = [1]", "under [sweep.environment]"),
            ("[sweep]\nthreads = []", "at least one value"),
            ("[sweep]\nthreads = [1, 0]", "threads cannot be '0'"),
            ("[environment]\nA = 1\nrepetitions = 2", "line 3: 'repetitions' would be a variable"),
            ("threads = [1, 2]", "put a list under [sweep]"),
            ("interval = \"1ms\"", "between 10ms and 24h"),
            ("sources = \"task\"", "write sources = [\"NAME\"]"),
        ] {
            let error = Recipe::parse(text, Path::new("r")).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
    }

    proptest! {
        #[test]
        fn any_text_gives_passes_or_a_message_with_a_line(
            text in r#"((\[sweep\]|\[(sweep\.)?environment\]|(threads|repetitions|filter|A|é) = (2|-1|"x"|\[1, 2\]|\{\}|))\n){0,5}"#,
        ) {
            match Recipe::parse(&text, Path::new("r")) {
                Ok(recipe) => prop_assert!(!crate::passes::list(&recipe, &Default::default(), None).unwrap().is_empty()),
                Err(message) => prop_assert!(message.starts_with("r, line "), "{}", message),
            }
        }
    }
}
