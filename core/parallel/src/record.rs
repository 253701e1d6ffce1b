//! A rank's totals, as JSON beside its journal. Times are nanoseconds of `CLOCK_MONOTONIC_RAW`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use perfrig_sdk::account::{Activity, Place};
use perfrig_sdk::parallel::OpenMp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// What gives Unix time when it is added to the rank's clock.
    pub unix_offset: i64,
    pub logs_all: bool,
    pub places: Vec<Spot>,
    /// The place of each. Its call path is at the same position among the anchors of the profile.
    pub spots: Vec<u32>,
    pub processes: Vec<Process>,
    pub caveats: BTreeSet<String>,
}

/// An activity at a place.
pub type Spot = (Activity, Place);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: u32,
    /// Its rank, and the size of `MPI_COMM_WORLD`.
    pub mpi: Option<(u32, u32)>,
    /// From the end of `MPI_Init` to the start of `MPI_Finalize`.
    pub seconds: f64,
    /// Whether several threads may be in MPI at once.
    pub is_shared: bool,
    pub threads: Vec<Thread>,
    /// Each rank that it has sent to, with the messages and the bytes.
    pub peers: Vec<(u32, u64, u64)>,
    /// The class, the count and the bytes: of sends, and of collectives.
    pub sizes: [Vec<(u32, u64, u64)>; 2],
    /// The seconds outside MPI of the threads that call it, by place.
    pub work: Vec<(u32, f64)>,
    pub openmp: Option<OpenMp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    pub tid: u32,
    /// The number of its log, if it has one, and whether that lacks calls.
    pub log: Option<u32>,
    pub is_cut: bool,
    pub sites: Vec<Site>,
}

/// One function, called by one call path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub name: String,
    /// As in a profile's frame.
    pub role: String,
    pub spot: u32,
    pub visits: u64,
    pub seconds: f64,
    /// Of the probes, and of the tests that found nothing.
    pub idle_visits: u64,
    pub idle_seconds: f64,
    pub messages: u64,
    /// Those sent and received.
    pub bytes: Option<[u64; 2]>,
    /// For OpenMP: all threads' seconds of imbalance, of overhead and of waiting for a lock.
    pub losses: [f64; 3],
}

impl Site {
    pub fn is_mpi(&self) -> bool {
        self.name.starts_with("MPI_")
    }
}

fn with_ending(stem: &Path, ending: &str) -> PathBuf {
    let mut name = stem.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

pub fn record_file(stem: &Path) -> PathBuf {
    with_ending(stem, ".sites")
}

pub fn log_file(stem: &Path, number: u32) -> PathBuf {
    with_ending(stem, &format!(".log-{number}"))
}

impl Record {
    /// It replaces the one before only once it is whole.
    pub fn save(&self, stem: &Path) -> io::Result<()> {
        let draft = with_ending(stem, ".sites-new");
        let write = || {
            let mut out = BufWriter::new(File::create(&draft)?);
            serde_json::to_writer(&mut out, self)?;
            out.flush()?;
            std::fs::rename(&draft, record_file(stem))
        };
        write().inspect_err(|_| _ = std::fs::remove_file(&draft))
    }

    /// `None` if the rank has left none.
    pub fn read(stem: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(record_file(stem)) {
            Err(why) if why.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let record: Self = serde_json::from_reader(BufReader::new(file))?;
        let threads = record.processes.iter().flat_map(|process| &process.threads);
        let mut spots = threads.flat_map(|thread| &thread.sites).map(|site| site.spot);
        let work = record.processes.iter().flat_map(|process| &process.work);
        let mut places = work.map(|(place, _)| place).chain(&record.spots);
        match spots.all(|spot| (spot as usize) < record.spots.len())
            && places.all(|place| (*place as usize) < record.places.len())
        {
            true => Ok(Some(record)),
            false => Err(io::Error::new(io::ErrorKind::InvalidData, "it is damaged")),
        }
    }
}
