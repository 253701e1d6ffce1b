use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use super::{Activity, PythonPart};

/// The innermost function of a stack that is the user's own, and not a system library's.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Place {
    /// As in [`super::ProgramUse::command`]. Empty if the time is of no one program.
    pub program: String,
    /// Whether that program came with the system, as a shell does, so that its code is not the user's.
    pub is_installed: bool,
    /// Empty if the stack is not known, or has no function with a name outside the system's libraries.
    pub function: String,
    /// Its source file. Empty without debug information.
    pub file: String,
    /// The line that ran, or that made the call.
    pub line: Option<u32>,
    /// The compiled function that holds it, if it is inlined.
    pub inlined_in: String,
    /// The nearest function of the user's that has called it, as in `main (app.c:20)`.
    pub caller: String,
    /// The library's function that it had called, such as `fsync` or `MPI_Barrier`. Empty if it ran itself.
    /// In an import, it is like `import numpy`.
    pub call: String,
    /// `None` outside a Python process. A library's own thread has no Python frames, and is native.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python: Option<PythonPart>,
    /// For Python's native time: the file name of the innermost library that is not the system's, as
    /// in `libopenblas.so.0`. Empty in a built-in function.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub library: String,
}

impl Place {
    /// The [`Place::call`] of an interpreter that runs no script yet, or no longer.
    pub const PYTHONS_START: &str = "Python's start or exit";
}

/// As in `update (table.c:88)`. Without a function, it is the program's name.
impl Display for Place {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(if self.function.is_empty() { &self.program } else { &self.function })?;
        let file = self.file.rsplit('/').next().unwrap_or_default();
        self.line.iter().try_for_each(|line| write!(out, " ({file}:{line})"))?;
        match self.inlined_in.is_empty() {
            true => Ok(()),
            false => write!(out, ", inlined in {}", self.inlined_in),
        }
    }
}

/// One activity at one place. With several ranks, its amounts are their mean.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Entry {
    /// What the threads did.
    pub activity: Activity,
    /// Where.
    pub place: Place,
    /// What they waited for: a file's path, a lock's variable, or the program that is the child or
    /// has a pipe's other end. Empty if it has no name, or is outside the job.
    pub object: String,
    /// Its part of the wall time. It is 0 for the waits of helpers, and mostly for waits for a child.
    pub seconds: f64,
    /// The part of that inside `malloc`, `free` and the like.
    pub allocator_seconds: f64,
    /// Added up over the threads.
    pub thread_seconds: f64,
    /// For about how long at least one thread was here.
    pub elapsed_seconds: f64,
    /// The part of `elapsed_seconds` for which CPUs were to spare: the mean share of the rank's
    /// CPUs that no thread of it wanted, times those seconds.
    pub spare_cpu_seconds: f64,
    /// For sleeping and polling, roughly how many waits there were. For other waits, how many were seen.
    pub count: f64,
    /// How many stack samples or looks it rests on, in all ranks.
    pub samples: u64,
    /// What the lock's holder, the child or the pipe's other end did meanwhile, the longest first.
    pub causes: Vec<Cause>,
}

impl Entry {
    /// The [`Entry::object`] of an [`Activity::Lock`] that is Python's global interpreter lock.
    pub const GIL: &str = "the GIL";
}

/// What kept others waiting. If that waited for a third, it is the third.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Cause {
    /// What it did.
    pub activity: Activity,
    /// Where.
    pub place: Place,
    /// Its part of [`Entry::thread_seconds`].
    pub thread_seconds: f64,
}
