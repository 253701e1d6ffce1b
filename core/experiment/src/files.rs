//! Reading and writing the JSON files.

use std::path::Path;
use std::{fs, io};

use perfrig_settings::decode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::counters::{self, CountersFile};
use crate::{
    COUNTERS_FILE, Durability, EXPERIMENT_FILE, Error, Experiment, FORMAT, Status, write_file,
};

/// Room for some 50,000 ranks.
const MAX_JSON_BYTES: u64 = 512 << 20;

fn write_json(path: &Path, value: &impl Serialize, durability: Durability) -> Result<(), Error> {
    let mut json =
        serde_json::to_vec_pretty(value).map_err(|why| Error::write(path)(why.into()))?;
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
    let bytes = fs::read(path).map_err(unreadable)?;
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
    /// An experiment may be named by its `experiment.json`.
    pub fn directory_of(path: &Path) -> &Path {
        let is_record = path.ends_with(EXPERIMENT_FILE) && path.is_file();
        if is_record { crate::draft::directory_of(path) } else { path }
    }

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
        experiment.upgrade();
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
