use std::ffi::OsString;
use std::path::PathBuf;

use perfrig_batch::reproduce::Script;
use perfrig_experiment::Settings;
use perfrig_sdk::OsText;

/// What to measure, and how.
pub struct Request {
    /// The program and its arguments.
    pub command: Vec<OsText>,
    pub strategy: String,
    pub settings: Settings,
    /// `None` makes a new directory in the current one.
    pub output: Option<PathBuf>,
    pub reproduce: Script,
    /// Shows a line on what is about to happen.
    pub inform: fn(&str),
    /// A command, valid on every node, that passes its further arguments to [`crate::assist`].
    pub helper: Vec<OsText>,
}

impl Request {
    pub fn words(&self) -> Vec<OsString> {
        self.command.iter().map(|word| word.as_os_str().into()).collect()
    }
}
