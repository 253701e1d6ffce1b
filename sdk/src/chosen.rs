use serde::{Deserialize, Serialize};

/// Which of the base pass's values the user has chosen, by a flag or a setting. They come before a
/// strategy's own, also where they equal the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Chosen {
    /// By `-n`, or in the launcher's own options.
    pub processes: bool,
    /// By `--interval` or a setting.
    pub interval: bool,
    /// By `-g`.
    pub groups: bool,
    /// The plugins that are to be left out.
    pub without: Vec<String>,
}
