//! The list on disk: a directory for each job, in which every file appears by rename. Each file
//! has one kind of writer, so nothing needs a lock.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use perfrig_experiment::{Durability, write_file};
use perfrig_machine::entries;
use perfrig_sdk::OsText;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::jobs::script::Tracking;
use crate::jobs::slurm::Row;

/// Adding a field or a file that readers may ignore does not change it.
const FORMAT: u32 = 1;
const ENTRY_FILE: &str = "job.json";
const MAX_BYTES: u64 = 1 << 20;
/// The clocks of a cluster agree this well, or munge would refuse.
const CLOCK_SKEW: u64 = 600;

/// What the job itself has noted.
pub const NOTE: &str = "note";
/// How it stood when someone last looked.
pub const SEEN: &str = "seen";
/// Empty files.
pub const CANCELLED: &str = "cancelled";
pub const FORGOTTEN: &str = "forgotten";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub format: u32,
    pub id: u64,
    #[serde(default)]
    pub cluster: Option<String>,
    /// Unix time.
    pub submitted: u64,
    pub strategy: String,
    pub directory: OsText,
    #[serde(default)]
    pub identity: Option<Identity>,
}

/// What tells the job from a later one with its id, in the controller's own words.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub submit_time: u64,
    pub name: String,
    /// How many tasks it has, if it is an array.
    #[serde(default)]
    pub tasks: Option<usize>,
}

impl Identity {
    pub fn of(rows: &[&Row]) -> Option<Self> {
        let first = rows.first()?;
        let tasks = first.task.map(|_| rows.len());
        Some(Self { submit_time: first.submit_time, name: first.name.clone(), tasks })
    }
}

impl Entry {
    /// For a job that is submitted now.
    pub fn new(id: u64, tracking: &Tracking) -> Self {
        Self {
            format: FORMAT,
            id,
            cluster: None,
            submitted: std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            strategy: tracking.strategy.clone(),
            directory: tracking.directory.clone().into(),
            identity: None,
        }
    }

    pub fn is(&self, row: &Row) -> bool {
        // A requeue renews the time.
        let is_requeued =
            row.standing.restarts > 0 && row.submit_time + CLOCK_SKEW > self.submitted;
        let is_same = |known: &Identity| {
            known.submit_time == row.submit_time || is_requeued && known.name == row.name
        };
        let is_near = row.submit_time.abs_diff(self.submitted) < CLOCK_SKEW || is_requeued;
        row.id == self.id && self.identity.as_ref().map_or(is_near, is_same)
    }
}

pub struct Folder(pub PathBuf);

impl Folder {
    pub fn new(list: &Path, id: u64, key: &str) -> Self {
        Self(list.join(format!("{id}-{key}")))
    }

    /// With their jobs' ids.
    pub fn all(list: &Path) -> io::Result<Vec<(u64, Self)>> {
        let listing = match fs::read_dir(list) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing?.collect::<io::Result<Vec<_>>>()?,
        };
        let named = |entry: fs::DirEntry| {
            let id = entry.file_name().to_str()?.split_once('-')?.0.parse().ok()?;
            Some((id, Self(entry.path())))
        };
        Ok(listing
            .into_iter()
            .filter_map(named)
            .filter(|(_, folder)| !folder.has(FORGOTTEN))
            .collect())
    }

    /// `None` while it is being made or removed.
    pub fn entry(&self) -> Result<Option<Entry>, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = self.0.join(ENTRY_FILE);
        let entry = read(&path).and_then(|Versioned { format }| match format {
            FORMAT => read(&path),
            _ => Err(io::Error::other(format!("it has format {format}, from a later perfrig"))),
        });
        match entry {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            entry => {
                entry.map(Some).map_err(|why| format!("cannot read {}: {why}", path.display()))
            }
        }
    }

    pub fn put_entry(&self, entry: &Entry) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        self.write(ENTRY_FILE, entry)
    }

    pub fn has(&self, mark: &str) -> bool {
        self.0.join(mark).exists()
    }

    pub fn mark(&self, mark: &str) -> io::Result<()> {
        File::create(self.0.join(mark)).map(drop)
    }

    fn name(kind: &str, task: Option<u32>) -> String {
        task.map_or(format!("{kind}.json"), |task| format!("{kind}-{task}.json"))
    }

    pub fn put(&self, kind: &str, task: Option<u32>, value: &impl Serialize) -> io::Result<()> {
        self.write(&Self::name(kind, task), value)
    }

    pub fn get<T: DeserializeOwned>(&self, kind: &str, task: Option<u32>) -> Option<T> {
        read(&self.0.join(Self::name(kind, task))).ok()
    }

    /// By task.
    pub fn get_all<T: DeserializeOwned>(&self, kind: &str) -> BTreeMap<Option<u32>, T> {
        let value = |(name, path): (String, PathBuf)| {
            let task = match name.strip_prefix(kind)?.strip_suffix(".json")? {
                "" => None,
                task => Some(task.strip_prefix('-')?.parse().ok()?),
            };
            Some((task, read(&path).ok()?))
        };
        entries(&self.0).into_iter().filter_map(value).collect()
    }

    fn write(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let (path, json) = (self.0.join(name), serde_json::to_string_pretty(value)? + "\n");
        write_file(&path, json.as_bytes(), 0o600, Durability::Synced).map_err(io::Error::other)
    }

    /// The entry goes first, so that a kill leaves no job with half of its facts.
    pub fn remove(&self) -> io::Result<()> {
        match fs::remove_file(self.0.join(ENTRY_FILE)) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let _ = fs::remove_dir_all(&self.0);
        Ok(())
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes)?)
}
