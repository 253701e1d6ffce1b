//! The JSON files of an experiment directory. `docs/experiment.md` describes them.

mod call_paths;
mod counters;
pub mod draft;
mod error;
mod files;
mod input;
mod job;
mod masking;
mod model;
mod overrule;
pub mod privacy;
mod summary;
mod totals;
mod upgrade;
mod window;

pub use call_paths::CallPaths;
pub use counters::CounterGroup;
pub use draft::{Durability, copy_file, replace_file, write_file};
pub use error::Error;
pub use input::{INPUT_FILE, Input};
pub use job::Job;
pub use masking::{input_mode, is_hidden_filter};
pub use model::{Experiment, Launcher, Node, Outcome, Owner, PassRecord, PluginUsed, Rank};
pub use model::{Masked, Settings, Status};
pub use overrule::overrule;
pub use summary::cut_short_at;
pub use totals::{ColumnTotals, SeriesTotals, Totals};
pub use window::{ProcessId, Window, WindowEnd, WindowRequest};

/// The version of the format. Adding a field that readers may ignore does not change it.
pub const FORMAT: u32 = 1;

pub const EXPERIMENT_FILE: &str = "experiment.json";
pub const COUNTERS_FILE: &str = "counters.json";
pub const SERIES_FILE: &str = "series.h5";
pub const FILTER_FILE: &str = "scorep.filter";
/// The rest of the archive is in `traces.def` and `traces`.
pub const OTF2_FILE: &str = "traces.otf2";
pub const TRACE_FILE: &str = "trace.json.gz";
pub const REPORT_FILE: &str = "report.html";
pub const REPRODUCE_FILE: &str = "reproduce.sh";
/// Holds a directory for each pass, if there are several.
pub const PASSES_DIRECTORY: &str = "passes";
/// Holds a directory for each plugin that left files.
pub const FILES_DIRECTORY: &str = "files";
/// Holds the files that `reproduce.sh` gives to the strategy's options and to the program.
pub const INPUTS_DIRECTORY: &str = "inputs";
