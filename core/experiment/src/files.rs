//! Reading and writing. A file appears whole, by rename, or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use perfrig_settings::decode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::counters::{self, CountersFile};
use crate::privacy::{Limit, take_over};
use crate::{COUNTERS_FILE, EXPERIMENT_FILE, Experiment, FORMAT, PASSES_DIRECTORY, Status};

/// Room for some 50,000 ranks.
const MAX_JSON_BYTES: u64 = 512 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{} is not an experiment directory: it has no {EXPERIMENT_FILE}; \
         name a directory that 'perfrig run' made", .0.display()
    )]
    NotAnExperiment(PathBuf),
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("{} is damaged: {problem}; restore it from a copy, or measure again", path.display())]
    Damaged { path: PathBuf, problem: String },
    #[error(
        "{} has format {format}, and this perfrig reads format {FORMAT}; use a later perfrig",
        path.display()
    )]
    LaterFormat { path: PathBuf, format: u32 },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
}

/// Whether a file must be on the disk before it gets its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Synced,
    Cached,
}

/// No file of an experiment is more open than its record, whatever the umask of a later `report`.
fn limit_for(path: &Path) -> Limit {
    let directory = path.parent().unwrap_or(path);
    let above = directory.parent().unwrap_or(directory);
    let is_profile =
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"profile"));
    let top = match above.parent() {
        _ if directory.ends_with("journal") && is_profile => above,
        // The rest stays there, and thousands of ranks would each ask the file system.
        _ if directory.ends_with("journal") => return Limit::NONE,
        Some(top) if above.ends_with(PASSES_DIRECTORY) => top,
        _ => directory,
    };
    Limit::of([top.join(EXPERIMENT_FILE)], directory)
}

/// As [`replace_file`]. The draft is never more open than `mode`, nor than the file that it replaces.
pub fn replace_within(
    path: &Path,
    mode: u32,
    durability: Durability,
    fill: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<(), Error> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let draft = path.with_file_name(format!(".{name}.{}.draft", std::process::id()));
    let old = path.metadata().ok().filter(fs::Metadata::is_file);
    let first_mode = match old {
        Some(_) => 0o600,
        None => limit_for(path).apply(mode),
    };
    let write = || {
        // One that a killed perfrig left would keep its mode.
        let _ = fs::remove_file(&draft);
        OpenOptions::new().write(true).create(true).truncate(true).mode(first_mode).open(&draft)?;
        fill(&draft)?;
        let file = File::open(&draft)?;
        old.iter().for_each(|old| take_over(&file, path, old, Limit::of_mode(mode)));
        if durability == Durability::Synced {
            file.sync_all()?;
        }
        fs::rename(&draft, path)
    };
    write().map_err(|source| {
        // Emptied first, since a library that failed to close it would keep the space in use.
        let _ = OpenOptions::new().write(true).truncate(true).open(&draft);
        let _ = fs::remove_file(&draft);
        Error::Write { path: path.into(), source }
    })
}

/// Has `fill` write to an empty draft, which then takes the place of `path`.
pub fn replace_file(
    path: &Path,
    durability: Durability,
    fill: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<(), Error> {
    replace_within(path, 0o666, durability, fill)
}

/// Writes `content` in place of `path`. The umask applies to `mode`.
pub fn write_file(
    path: &Path,
    content: &[u8],
    mode: u32,
    durability: Durability,
) -> Result<(), Error> {
    replace_within(path, mode, durability, |draft| fs::write(draft, content))
}

/// Puts a copy of `source` in place of `path`, with no wider a mode.
pub fn copy_file(source: &Path, path: &Path) -> Result<(), Error> {
    let mode = source.metadata().map_or(0o600, |found| found.mode() & 0o777 | 0o200);
    replace_within(path, mode, Durability::Synced, |draft| {
        io::copy(&mut File::open(source)?, &mut File::create(draft)?).map(drop)
    })
}

fn write_json(path: &Path, value: &impl Serialize, durability: Durability) -> Result<(), Error> {
    let mut json = serde_json::to_vec_pretty(value)
        .map_err(|error| Error::Write { path: path.into(), source: error.into() })?;
    json.push(b'\n');
    write_file(path, &json, 0o666, durability)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let damaged = |problem: String| Error::Damaged { path: path.into(), problem };
    let unreadable = |source| Error::Read { path: path.into(), source };
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() || metadata.len() > MAX_JSON_BYTES {
        return Err(damaged("it is not an ordinary file of at most 512 MiB".into()));
    }
    let mut bytes = Vec::new();
    File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)).map_err(unreadable)?;
    let json = decode(&bytes).map_err(|_| damaged("it is not UTF-8".into()))?;
    match serde_json::from_str(&json).map_err(|error| damaged(error.to_string()))? {
        Versioned { format: FORMAT } => {
            serde_json::from_str(&json).map_err(|error| damaged(error.to_string()))
        }
        Versioned { format: 0 } => Err(damaged("there is no format 0".into())),
        Versioned { format } => Err(Error::LaterFormat { path: path.into(), format }),
    }
}

impl Experiment {
    /// Reads the directory as it is, and masks any secret that it holds.
    pub fn read(directory: &Path) -> Result<Self, Error> {
        let path = directory.join(EXPERIMENT_FILE);
        let mut experiment: Self = read_json(&path).map_err(|error| match error {
            Error::Read { source, .. } if !directory.exists() => {
                Error::Read { path: directory.into(), source }
            }
            Error::Read { source, .. } if source.kind() != io::ErrorKind::PermissionDenied => {
                Error::NotAnExperiment(directory.into())
            }
            other => other,
        })?;
        experiment.mask();
        if experiment.status == Status::Running {
            return Ok(experiment);
        }
        if experiment.main().is_none_or(|pass| pass.ranks.is_empty()) {
            return Err(Error::Damaged { path, problem: "its main pass is missing".into() });
        }
        match read_json::<CountersFile<_>>(&directory.join(COUNTERS_FILE)) {
            Ok(file) => experiment.counters = file.groups,
            Err(error @ Error::Read { .. }) => experiment.warnings.push(error.to_string()),
            Err(error) => return Err(error),
        }
        Ok(experiment)
    }

    /// Writes `experiment.json`, and `counters.json` once the measurement is over.
    pub fn write(&self, directory: &Path, durability: Durability) -> Result<(), Error> {
        if self.status != Status::Running {
            let file = CountersFile { format: FORMAT, groups: self.shown_counters() };
            write_json(&directory.join(COUNTERS_FILE), &file, durability)?;
        }
        write_json(&directory.join(EXPERIMENT_FILE), self, durability)
    }

    /// The main pass's counter groups, and those that only other passes have.
    pub fn shown_counters(&self) -> Vec<&crate::CounterGroup> {
        counters::shown(&self.counters, self.main_pass)
    }
}
