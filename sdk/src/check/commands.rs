use serde::{Deserialize, Serialize};

/// Command lines that a finding can suggest, quoted for a shell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Commands {
    /// The directory or the files that the report is of.
    pub input: String,
    /// Shows the call paths, or what it takes to get them.
    pub profile: String,
    /// Measures again, in the same way.
    pub again: String,
    /// Leads to a measurement with less overhead.
    pub filter: String,
    /// What comes before the flags in [`Commands::run`].
    pub run_start: String,
    /// What comes after them.
    pub run_end: String,
}

impl Commands {
    /// A perfrig command on the input, such as `series summary`.
    pub fn on_input(&self, command: &str) -> String {
        format!("perfrig {command} {}", self.input)
    }

    /// Plots a column of the table `Tasks`.
    pub fn plot(&self, column: &str) -> String {
        self.on_input(&format!("series plot -s Tasks -d {column}"))
    }

    /// Measures the program again, with these flags of `perfrig run`.
    pub fn run(&self, flags: &str) -> String {
        let parts = [&self.run_start, flags, &self.run_end];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" ")
    }
}
