use std::collections::{BTreeMap, BTreeSet};

use perfrig_sdk::account::Account;
use perfrig_sdk::parallel::{Mpi, OpenMp};
use perfrig_sdk::{Breakdown, Chosen, Exit, Metric, Options, OsText, Pass, Remarks, Unavailable};
use serde::{Deserialize, Serialize, Serializer};

use crate::{CallPaths, CounterGroup, Input, Job, SeriesTotals, Window, WindowRequest};

/// A measurement: `experiment.json`, with the groups of `counters.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Experiment {
    pub format: u32,
    /// The version that measured.
    pub perfrig: String,
    pub status: Status,
    /// In RFC 3339's form.
    pub started: String,
    pub command: Vec<OsText>,
    /// The file that the command is about, whichever launcher or shell starts it.
    #[serde(default)]
    pub program: OsText,
    pub working_directory: OsText,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standard_input: Option<Input>,
    #[serde(default, skip_serializing_if = "Masked::is_nothing")]
    pub masked: Masked,
    pub strategy: String,
    pub settings: Settings,
    pub plugins: Vec<PluginUsed>,
    pub nodes: Vec<Node>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// The process that writes it, while the status is `running`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// What was not measured in any of the passes, and why.
    pub unavailable: Vec<Unavailable>,
    pub warnings: Vec<String>,
    /// What the strategy had to say at the end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Why some files are missing. Their content is still in the journals.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwritten: Vec<String>,
    /// The number of the pass whose files are in this directory.
    pub main_pass: usize,
    pub passes: Vec<PassRecord>,
    #[serde(skip)]
    pub counters: Vec<CounterGroup>,
}

impl Experiment {
    /// `None` only if no pass has begun.
    pub fn main(&self) -> Option<&PassRecord> {
        self.passes.iter().find(|pass| pass.number == self.main_pass)
    }

    /// The warnings, and one more for each file that could not be written.
    pub fn all_warnings(&self) -> Vec<String> {
        let advise = |why| format!("{why}; once that is mended, 'perfrig report' writes it");
        self.warnings.iter().cloned().chain(self.unwritten.iter().map(advise)).collect()
    }

    /// Why its profile may lack what the program does, as words that follow its name.
    pub fn flaw(&self) -> Option<&'static str> {
        let pass = self.main()?;
        let mut exits = pass.ranks.iter().map(|rank| rank.exit).chain([pass.exit()]);
        if self.status != Status::Complete {
            Some("was cut short")
        } else if pass.window().is_some() {
            Some("is of only a part of a run")
        } else if exits.any(|exit| exit.is_none_or(|exit| exit.status() != 0)) {
            Some("is of a run that failed")
        } else if !pass.missing_ranks().is_empty()
            || pass.call_paths.as_ref().is_some_and(|paths| paths.incomplete.is_some())
        {
            Some("is incomplete")
        } else {
            None
        }
    }

    /// The experiment as `passes/<number>` holds it.
    pub fn only_pass(&self, pass: &PassRecord) -> Self {
        let counters = self.counters.iter().filter(|group| group.pass == pass.number);
        Self {
            format: self.format,
            perfrig: self.perfrig.clone(),
            status: self.status,
            started: self.started.clone(),
            command: self.command.clone(),
            program: self.program.clone(),
            working_directory: self.working_directory.clone(),
            standard_input: self.standard_input.clone(),
            masked: self.masked,
            strategy: self.strategy.clone(),
            settings: self.settings.clone(),
            plugins: self.plugins.clone(),
            nodes: self.nodes.clone(),
            job: self.job.clone(),
            owner: None,
            unavailable: pass.unavailable().cloned().collect(),
            warnings: self.warnings.clone(),
            notes: Vec::new(),
            unwritten: Vec::new(),
            main_pass: pass.number,
            passes: vec![pass.clone()],
            counters: counters.cloned().collect(),
        }
    }
}

/// What an experiment's record lacks. `reproduce.sh` and `inputs/` have it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Masked {
    /// Parts of the command, or of the options of the launcher or a plugin.
    pub command: bool,
    /// The values of all variables that the passes add, which came from a private file.
    pub variables: bool,
    /// The text of the filters, likewise.
    pub filter: bool,
}

impl Masked {
    fn is_nothing(&self) -> bool {
        *self == Self::default()
    }
}

/// How far the measurement got. How the program ended is in each [`Rank`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// perfrig is measuring, or was killed and nobody has asked for a report since.
    Running,
    Complete,
    /// perfrig was killed. The files hold what it had recorded until then.
    Recovered,
}

/// What the user asked for, from flags, the environment and settings files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// The pass from which the strategy starts.
    #[serde(flatten)]
    pub base: Pass,
    #[serde(default)]
    pub chosen: Chosen,
    /// From `OMP_NUM_THREADS`, in the command or in the environment that it inherits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited_threads: Option<u32>,
    /// Words to mask: those from a private settings file, and the secrets found so far.
    #[serde(skip)]
    pub private: Vec<String>,
    /// What sources took for `/`.
    pub sysroot: OsText,
    /// The launcher for several processes, with its options. Empty to choose one.
    #[serde(default)]
    pub launcher: Vec<OsText>,
    /// How many call paths a rank may have, counted over its threads. `None` for the default.
    #[serde(default)]
    pub path_limit: Option<u64>,
    /// Whether the page leaves out the text of source lines.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_source: bool,
    /// The backend that answers for the processor. `None` for the first that serves it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    #[serde(default, skip_serializing_if = "WindowRequest::is_whole_run")]
    pub window: WindowRequest,
    /// By plugin.
    pub options: BTreeMap<String, Options>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PluginUsed {
    pub name: String,
    pub version: String,
    /// `None` if it is built in.
    pub file: Option<OsText>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub architecture: String,
    pub kernel: String,
}

/// Tells one process from all others, on any machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    /// The kernel's boot id and the process id namespace.
    pub pid_space: String,
    pub pid: u32,
    pub start_ticks: u64,
}

/// One run of the program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PassRecord {
    /// From 1.
    pub number: usize,
    pub plan: Pass,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launcher: Option<Launcher>,
    /// Set if the pass has a profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_paths: Option<CallPaths>,
    /// Where its wall time went.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "on_one_line")]
    pub account: Option<Account>,
    /// Who waited for whom.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "on_one_line")]
    pub mpi: Option<Mpi>,
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "on_one_line")]
    pub openmp: Option<OpenMp>,
    /// In order.
    pub ranks: Vec<Rank>,
}

/// Indented, it would be most of the file.
fn on_one_line<S: Serializer>(value: &impl Serialize, out: S) -> Result<S::Ok, S::Error> {
    serde_json::value::to_raw_value(value).map_err(serde::ser::Error::custom)?.serialize(out)
}

/// The command that started a pass's ranks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launcher {
    pub command: Vec<OsText>,
    pub exit: Exit,
    pub wall_seconds: f64,
}

impl PassRecord {
    pub const MAX_PROCESSES: u32 = 1 << 20;

    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.ranks.iter().flat_map(|rank| &rank.outcomes)
    }

    pub fn unavailable(&self) -> impl Iterator<Item = &Unavailable> {
        self.outcomes().flat_map(Outcome::missed)
    }

    /// That of the rank that was measured longest. `None` for a whole run.
    pub fn window(&self) -> Option<Window> {
        self.ranks.iter().max_by(|a, b| a.wall_seconds.total_cmp(&b.wall_seconds))?.window
    }

    /// That of the slowest rank.
    pub fn wall_seconds(&self) -> f64 {
        self.ranks.iter().map(|rank| rank.wall_seconds).fold(0.0, f64::max)
    }

    /// Those of which there is no record.
    pub fn missing_ranks(&self) -> BTreeSet<u32> {
        let is_missing =
            |rank: &u32| self.ranks.binary_search_by_key(rank, |known| known.rank).is_err();
        (0..self.plan.processes.min(Self::MAX_PROCESSES)).filter(is_missing).collect()
    }

    /// The launcher's, or that of the first rank that failed. `None` if that is not known.
    pub fn exit(&self) -> Option<Exit> {
        if let Some(launcher) = &self.launcher {
            return Some(launcher.exit);
        }
        let exits: Vec<Exit> = self.ranks.iter().map(|rank| rank.exit).collect::<Option<_>>()?;
        exits.iter().find(|exit| exit.status() != 0).or(exits.first()).copied()
    }
}

/// One process tree in one pass.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rank {
    pub rank: u32,
    pub node: String,
    /// Unix time.
    pub start: f64,
    /// The length of its `window`, if it has one. Unless it [is finished](Self::is_finished), how
    /// long it is known to have run.
    pub wall_seconds: f64,
    pub exit: Option<Exit>,
    /// Whether perfrig got a signal that asks for an end, such as SIGTERM, while the program that
    /// it had started ran. The program may then have exited with a status of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_interrupted: bool,
    /// Set if only a part of the run was measured. All its figures are then of that part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// For at least this much of that time perfrig was stopped, and most likely the program too.
    pub suspended_seconds: f64,
    /// The CPUs on which it was started, as the kernel lists them.
    pub cpus_allowed: String,
    /// CPU time that everything on the node but perfrig used meanwhile.
    pub node_cpu_seconds: Option<f64>,
    /// Whether an instrumented program ran in it.
    #[serde(default)]
    pub instrumented: bool,
    pub outcomes: Vec<Outcome>,
}

impl Rank {
    /// Whether its record goes as far as it was meant to. The program may still run.
    pub fn is_finished(&self) -> bool {
        self.exit.is_some() || self.window.is_some_and(|window| window.end.is_some())
    }
}

/// What one source or backend gave. A backend's numbers are in its [`CounterGroup`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub plugin: String,
    /// Why it was left out from some point on, if it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub series: Vec<SeriesTotals>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<Metric>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub breakdowns: Vec<Breakdown>,
    #[serde(flatten)]
    pub remarks: Remarks,
}

impl Outcome {
    /// What was unavailable, but for hardware that the machine lacks.
    pub fn missed(&self) -> impl Iterator<Item = &Unavailable> {
        self.remarks.unavailable.iter().filter(|missing| !missing.no_hardware)
    }
}
