use std::collections::BTreeMap;
use std::io::{BufReader, Seek, SeekFrom};

use serde::{Deserialize, Serialize};

use super::calls::{Function, Overhead, Team};
use super::commands::Commands;
use super::finding::CannotTell;
use super::nodes::{Crowding, Node, Starvation, Task};
use crate::account::{Account, Activity, Entry, PythonPart};
use crate::parallel::{Mpi, OpenMp};
use crate::profile::{Profile, file};
use crate::{Breakdown, Exit, OsText, Scope};

/// What is known of an experiment's main pass, of a Slurm job's main step, or of a lone profile.
///
/// What was not measured from start to end is absent. Times are in seconds, and sizes in bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Evidence {
    /// That of the slowest rank.
    pub wall_seconds: f64,
    /// How many ranks were started. `None` for a lone profile.
    pub ranks: Option<u32>,
    /// The threads that each rank was told to use.
    pub threads: Option<u32>,
    /// How the program ended.
    pub exit: Option<Exit>,
    /// Whether some ranks, or some of the time, are missing.
    pub is_partial: bool,
    /// Whether the job was ended from outside, or the measurement ended before the job did.
    pub is_cut_short: bool,
    /// Whether the job went on after the measurement, as with `--for`.
    pub has_run_on: bool,
    /// Where the wall time went.
    pub account: Option<Account>,
    /// The calls of MPI, and who waited in them for whom.
    pub mpi: Option<Mpi>,
    /// How the time of OpenMP's threads divides.
    pub openmp: Option<OpenMp>,
    /// With their tasks. Empty for a lone profile.
    pub nodes: Vec<Node>,
    /// The most memory that any node can have needed, in any pass.
    pub memory_ceiling: Option<f64>,
    /// Set if the program's own threads compete for CPUs.
    pub crowding: Option<Crowding>,
    /// Set if other work or a quota kept CPUs from the program.
    pub starvation: Option<Starvation>,
    /// The most threads that were ready to run for each CPU, also where that is no crowding.
    pub threads_per_cpu: Option<f64>,
    /// The most that a busy node lost of the CPU time that it could have had, also where that is little.
    pub lost_cpu_share: Option<f64>,
    /// What the sources gave in an experiment: columns as `Table.Column`, and metrics by name.
    pub readings: BTreeMap<String, Vec<Reading>>,
    /// What plugins have itemised, over all ranks.
    pub breakdowns: Vec<Breakdown>,
    /// The counter groups, of all passes.
    pub counters: Vec<Counters>,
    /// Up to ten functions with the most own time, the heaviest first. None of them is throttled.
    pub functions: Vec<Function>,
    /// Each thread's useful CPU time by its stack samples, the longest first, for up to 1,024.
    pub thread_work: Vec<f64>,
    /// Set for an instrumented program.
    pub overhead: Option<Overhead>,
    /// Set if the profile has MPI ranks or OpenMP threads, and their times can be trusted.
    pub team: Option<Team>,
    /// Why there is no team.
    pub why_no_team: String,
    /// What a finding can suggest.
    pub commands: Commands,
    /// The file that [`Self::profile`] reads, and the offset there.
    #[doc(hidden)]
    pub places: Option<(OsText, u64)>,
}

impl Evidence {
    /// Whether the program ended with a signal, or with a status other than 0.
    pub fn has_failed(&self) -> bool {
        self.exit.is_some_and(|exit| exit.status() != 0)
    }

    /// Where the wall time went, if any did.
    pub fn account(&self) -> Result<&Account, CannotTell> {
        let account = self.account.as_ref().filter(|account| account.seconds() > 0.0);
        Ok(account.ok_or("it needs the account of the wall time")?)
    }

    /// The seconds of the account that went to starting and ending MPI, which no program can avoid.
    pub fn mpi_setup_seconds(&self) -> f64 {
        let entries = self.account.iter().flat_map(|account| &account.entries);
        let setup = entries.filter(|entry| entry.activity == Activity::Mpi && is_mpi_setup(entry));
        setup.map(|entry| entry.seconds).sum()
    }

    /// The nodes, of which there is at least one.
    pub fn nodes(&self) -> Result<&[Node], CannotTell> {
        let nodes = Some(&self.nodes[..]).filter(|nodes| !nodes.is_empty());
        Ok(nodes.ok_or("it needs the time series of the tasks")?)
    }

    /// The tasks of all nodes.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.nodes.iter().flat_map(|node| &node.tasks)
    }

    /// What the ranks recorded under a name such as `Energy.Joules` or `PeakRSS`.
    pub fn readings(&self, name: &str) -> Result<&[Reading], CannotTell> {
        Ok(self.readings.get(name).ok_or_else(|| format!("{name} was not measured"))?)
    }

    /// Reads what all profilers have given, with lines and resources. It has one thread, with the
    /// costs of all.
    pub fn profile(&self) -> Result<Profile, CannotTell> {
        let (path, offset) = self.places.as_ref().ok_or("it needs a profile with source lines")?;
        let read = std::fs::File::open(path.as_path()).and_then(|mut cubex| {
            cubex.seek(SeekFrom::Start(*offset))?;
            file::read(BufReader::new(cubex))
        });
        Ok(read.map_err(|why| format!("the profile cannot be read: {why}"))?)
    }

    /// The ranks and threads that share the work.
    pub fn team(&self) -> Result<&Team, CannotTell> {
        match (&self.team, self.why_no_team.as_str()) {
            (Some(team), _) => Ok(team),
            (None, "") => Err("it needs a call-path profile".into()),
            (None, why) => Err(why.into()),
        }
    }

    /// A thread that lacks a CPU makes the others wait, however good the program is. So ask this
    /// before blaming the program for any waiting.
    pub fn had_cpus(&self) -> Result<(), CannotTell> {
        match self.crowding.is_some() || self.starvation.is_some() {
            true => {
                Err("threads waited for CPUs, which distorts their waits for each other".into())
            }
            false => Ok(()),
        }
    }
}

/// Whether it is inside `MPI_Init`, `MPI_Init_thread` or `MPI_Finalize`.
pub fn is_mpi_setup(entry: &Entry) -> bool {
    let Entry { activity, place, .. } = entry;
    // mpi4py ends MPI after the last Python frame, and `MPI_Finalize` may leave no frame itself.
    let is_at_exit = place.python == Some(PythonPart::Native) && place.function.is_empty();
    let call = place.call.to_lowercase();
    *activity == Activity::Mpi && is_at_exit
        || ["mpi_init", "mpi_init_thread", "mpi_finalize"].contains(&call.trim_matches(['p', '_']))
}

/// One rank's value of a column or a metric, in the unit that its source declares. What describes
/// a whole node comes from one rank on each node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Reading {
    /// The rank that recorded it.
    pub rank: u32,
    /// The amount over the run, or a gauge's mean.
    pub value: f64,
    /// A gauge's highest value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak: Option<f64>,
}

/// One counter group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Counters {
    /// Such as `FLOPS_DP`.
    pub group: String,
    /// The CPU time of all ranks, in the pass that counted it.
    pub cpu_seconds: Option<f64>,
    /// Whether every event of the group was counted.
    pub is_whole: bool,
    /// Each is the sum of the ranks.
    pub events: Vec<Counted>,
    /// Each is the mean of the ranks.
    pub metrics: Vec<Counted>,
}

/// An event or a metric of a group. It comes once for each socket or device that counts it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Counted {
    /// As the report shows it.
    pub name: String,
    /// Whose doing it describes.
    pub scope: Scope,
    /// `None` if it leaves out a part of the run.
    pub value: Option<f64>,
}
