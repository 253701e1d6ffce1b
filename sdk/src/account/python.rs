use serde::{Deserialize, Serialize};

/// What time in a Python program is spent on. It cuts across [`super::Kind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PythonPart {
    /// The interpreter runs bytecode, or does the small tasks that come with that.
    Interpreted,
    /// Compiled code runs or waits: a library, or a long call of a built-in function such as `sorted`.
    Native,
    /// Modules are found, read and set up, whether the thread runs or waits.
    Imports,
    /// The Python frames could not be read.
    #[serde(other)]
    Unknown,
}
