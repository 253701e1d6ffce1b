use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Chosen, Exit, Options, OsText, Remarks, Result};

/// Decides how, and how often, the program is run.
///
/// One value, made by `Default`, lives for the whole measurement. To refuse to measure, return
/// [`crate::Error::unavailable`]: perfrig shows it and stops.
pub trait Strategy: Send + 'static {
    /// Gives the next pass, or stops.
    fn next(&mut self, progress: &Progress) -> Result<Next>;
}

/// One run of the program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Pass {
    /// A few words that tell this pass from the others.
    pub label: String,
    /// How many processes to start. More than one go through an MPI launcher.
    pub processes: u32,
    /// The value for `OMP_NUM_THREADS`. `None` leaves it as it is.
    pub threads: Option<u32>,
    /// Variables to add to the program's environment.
    pub environment: BTreeMap<String, OsText>,
    /// The names of the sources to sample.
    pub sources: Vec<String>,
    /// Seconds between samples, from 0.01.
    pub interval: f64,
    /// The counter groups to count: names, group files or lists of events, as `-g` takes them.
    pub groups: Vec<String>,
    /// Whether an instrumented program's tiny, very frequent functions stop being measured.
    pub throttle: bool,
    /// The names of functions that are not measured.
    pub exclude: Vec<String>,
    /// The text of a filter, in Score-P's format, for more that are not.
    pub filter: Option<String>,
    /// Has an instrumented program count the first of `groups` for each call path.
    pub counts_call_paths: bool,
    /// Asks for a timeline in a file of at most this size.
    pub trace_bytes: Option<u64>,
    /// Samples the call stacks: this often in a second of CPU time at first, and less often in a
    /// long run. Up to 10,000, or 0 for never. With `None`, only an instrumented program is sampled.
    pub stack_rate: Option<u32>,
    /// What a later perfrig has added. It must come back when a strategy clones the base pass.
    #[serde(flatten)]
    later: BTreeMap<String, serde_json::Value>,
}

impl Default for Pass {
    fn default() -> Self {
        Self {
            label: String::new(),
            processes: 1,
            threads: None,
            environment: BTreeMap::new(),
            sources: Vec::new(),
            interval: 1.0,
            groups: Vec::new(),
            throttle: true,
            exclude: Vec::new(),
            filter: None,
            counts_call_paths: false,
            trace_bytes: None,
            stack_rate: None,
            later: BTreeMap::new(),
        }
    }
}

/// What came of a pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PassSummary {
    /// The pass.
    pub pass: Pass,
    /// How the program ended.
    pub exit: Option<Exit>,
    /// How long its slowest rank ran.
    pub wall_seconds: f64,
    /// What was measured to the end: each column as `Table.Column` (its total, or a gauge's
    /// mean), and each event and metric by its name. Totals and events are added up over the
    /// ranks; gauges and metrics are their mean.
    pub values: BTreeMap<String, f64>,
    /// An instrumented program's regions, by falling own time. Empty unless its profile is complete.
    pub regions: Vec<RegionSummary>,
}

/// A function, or a call into MPI or OpenMP, added up over its call paths and all threads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RegionSummary {
    /// Its demangled name.
    pub name: String,
    /// `compiler` for a function; `mpi`, `openmp`, `pthread` or `measurement`.
    pub paradigm: String,
    /// How often it was called.
    // A sampled profile has none, and files must not show that as 0.
    #[serde(skip_serializing_if = "is_zero")]
    pub visits: u64,
    /// Its time with its callees.
    pub seconds: f64,
    /// Its time without them.
    pub own_seconds: f64,
    /// If so, its visits are a lower bound, and its time is from samples or else its callers'.
    pub throttled: bool,
    /// If so, it was seen only in the samples of an instrumented run, and has no visits.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sampled: bool,
    /// For a function of a script: where it begins, as in `job.py:8`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script_place: Option<String>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// What records a program's call paths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Instrumentation {
    /// It was built with `perfrig instrument`.
    Perfrig,
    /// It was built with Score-P.
    ScoreP,
    /// Nothing that is known, though it may run a program or load a library that has.
    #[default]
    #[serde(other)]
    None,
}

/// What a strategy decides from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Progress {
    /// The program and its arguments.
    pub command: Vec<OsText>,
    /// The file that the command is about, whichever launcher or shell starts it.
    pub program: OsText,
    /// What that file was built with.
    pub instrumentation: Instrumentation,
    /// Set if the passes are only being listed. They then seem to succeed, and measure nothing.
    pub dry_run: bool,
    /// The strategy's options.
    pub options: Options,
    /// The pass that the user's settings ask for. Clone it and change what the strategy is about.
    pub base: Pass,
    /// Which of its values the user has chosen. Leave those as they are, and a `threads` that is set.
    pub chosen: Chosen,
    /// The passes so far.
    pub passes: Vec<PassSummary>,
    /// The counter groups that this user can count on this machine. Empty unless the plugin
    /// asks for them with [`crate::Plugin::chooses_groups`].
    pub groups: Vec<String>,
}

/// A strategy's answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Next {
    /// The pass to run. `None` stops.
    pub pass: Option<Pass>,
    /// The pass that the experiment shows at its top level, counted from 1. Unless named, the first.
    pub main_pass: Option<usize>,
    /// Its notes and warnings are shown before the pass.
    pub remarks: Remarks,
    #[doc(hidden)]
    pub is_plan: bool,
    further: Vec<Pass>,
    /// By option: its file's text, or `None` to unset it.
    #[doc(hidden)]
    pub repeat: BTreeMap<String, Option<String>>,
    /// By option: the files that its text was made from.
    #[doc(hidden)]
    pub origins: BTreeMap<String, Vec<OsText>>,
}

impl Next {
    /// Runs `pass`, then asks again.
    pub fn run(pass: Pass) -> Self {
        Self { pass: Some(pass), ..Self::default() }
    }

    /// Runs all `passes`, then asks again. Before the first, perfrig checks them all, and tells the
    /// user how many there are.
    pub fn plan(passes: impl IntoIterator<Item = Pass>) -> Self {
        let mut passes = passes.into_iter();
        Self { pass: passes.next(), further: passes.collect(), is_plan: true, ..Self::default() }
    }

    /// The passes that it asks for.
    pub fn passes(&self) -> impl Iterator<Item = &Pass> {
        self.pass.iter().chain(&self.further)
    }

    #[doc(hidden)]
    pub fn passes_mut(&mut self) -> impl Iterator<Item = &mut Pass> {
        self.pass.iter_mut().chain(&mut self.further)
    }

    /// Keeps `text` in the experiment, and has `reproduce.sh` give that file to the option.
    pub fn repeat_with_file(mut self, option: &str, text: &str) -> Self {
        self.repeat.insert(option.into(), Some(text.into()));
        self
    }

    /// Says that the option's text was made from `file`, so that it is kept as private as that is.
    /// perfrig knows this of the file that the option itself names.
    pub fn made_from(mut self, option: &str, file: impl Into<OsText>) -> Self {
        self.origins.entry(option.into()).or_default().push(file.into());
        self
    }

    /// Has `reproduce.sh` leave the option out.
    pub fn repeat_without(mut self, option: &str) -> Self {
        self.repeat.insert(option.into(), None);
        self
    }

    /// Ends the measurement.
    pub fn stop() -> Self {
        Self::default()
    }

    /// Names the main pass, counted from 1.
    pub fn main_pass(mut self, number: usize) -> Self {
        self.main_pass = Some(number);
        self
    }
}
