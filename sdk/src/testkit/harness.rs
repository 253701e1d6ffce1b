//! What the conformance checks of all roles share.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::wire::abi::EndpointBox;
use crate::wire::{Connection, Setup};
use crate::{Description, Error, Options, Program, Result};

/// How a check came out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "verdict", content = "why")]
#[non_exhaustive]
pub enum Verdict {
    /// The plugin did right.
    Passed,
    /// The plugin is unavailable here, for this reason.
    Skipped(String),
    /// The plugin did wrong, in this way.
    Failed(String),
}

/// One check of one plugin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked.
    pub check: String,
    /// How it came out.
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl Finding {
    #[doc(hidden)]
    pub fn new(check: &str, verdict: Verdict) -> Self {
        Self { check: check.into(), verdict }
    }

    /// Whether the plugin did wrong.
    pub fn is_failure(&self) -> bool {
        matches!(self.verdict, Verdict::Failed(_))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.verdict {
            Verdict::Passed => write!(f, "ok       {}", self.check),
            Verdict::Skipped(why) => write!(f, "skipped  {}: {why}", self.check),
            Verdict::Failed(why) => write!(f, "FAILED   {}: {why}", self.check),
        }
    }
}

/// What a check reports as it goes, so that a crash can be placed.
#[doc(hidden)]
#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    Begun(String),
    Found(Finding),
}

pub(super) fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::failed(fault())) }
}

/// Connects to the plugin under test, and reports how each check came out.
pub(super) struct Harness<'a> {
    pub connect: &'a dyn Fn() -> EndpointBox,
    pub watcher: &'a mut dyn FnMut(Step),
    pub options: Options,
    pub scratch: Option<PathBuf>,
}

impl Harness<'_> {
    /// `None` unless it passed.
    pub fn step<T>(&mut self, check: &str, work: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        (self.watcher)(Step::Begun(check.into()));
        let result = work(self);
        let verdict = match &result {
            Ok(_) => Verdict::Passed,
            Err(why) if why.is_unavailable() => Verdict::Skipped(why.to_string()),
            Err(why) => Verdict::Failed(why.to_string()),
        };
        (self.watcher)(Step::Found(Finding::new(check, verdict)));
        result.ok()
    }

    pub fn connect(&self) -> Connection {
        Connection::new((self.connect)())
    }

    /// An empty directory, which goes when the checks are over.
    pub fn scratch(&mut self) -> Result<&Path> {
        let mut names =
            (0u32..).map(|number| format!("perfrig-check-{}-{number}", std::process::id()));
        while self.scratch.is_none() {
            let path = std::env::temp_dir().join(names.next().unwrap_or_default());
            match std::fs::create_dir(&path) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                made => self.scratch = Some(made.map(|()| path)?),
            }
        }
        Ok(self.scratch.get_or_insert_default())
    }

    /// On this machine, or on one that has no files at all.
    pub fn setup(&mut self, is_bare: bool) -> Result<Setup> {
        let (options, scratch) = (self.options.clone(), self.scratch()?);
        let sysroot = if is_bare { scratch.join("bare") } else { "/".into() };
        let files = scratch.join("files").into();
        Ok(Setup { options, sysroot: sysroot.into(), files, ..Setup::default() })
    }
}

impl Drop for Harness<'_> {
    fn drop(&mut self) {
        self.scratch.take().map(std::fs::remove_dir_all);
    }
}

/// A program that waits to be released, and then works until it is ended.
pub(super) struct HeldProgram(Child);

impl HeldProgram {
    pub fn hold() -> Result<Self> {
        // It gives up if the checker crashes.
        let script = "read -r line && exec sh -c 'while kill -0 $PPID; do :; done'";
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::null());
        Ok(Self(command.stderr(Stdio::null()).spawn()?))
    }

    pub fn program(&self) -> Program {
        let thread = std::fs::read_link("/proc/thread-self").unwrap_or_default();
        let thread = thread.file_name().and_then(|name| name.to_str()?.parse().ok());
        let parent_thread = thread.unwrap_or(std::process::id());
        Program { pid: self.0.id(), parent_thread, ..Program::default() }
    }

    pub fn release(&mut self) {
        self.0.stdin.take().map(|mut pipe| pipe.write_all(b"\n"));
    }
}

impl Drop for HeldProgram {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Where the machine lacks what it needs, a plugin must say so, and not fail.
pub(super) fn accept_unavailable<T>(result: Result<T>) -> Result<()> {
    match result {
        Err(why) if why.is_unavailable() => Ok(()),
        Err(why) => Err(Error::failed(format!("{why}; answer Error::unavailable instead"))),
        Ok(_) => Ok(()),
    }
}

/// Lays the `given` options over the plugin's defaults.
pub(super) fn options_of(description: &Description, given: &[(&str, &str)]) -> Options {
    let defaults = description.options.iter();
    let defaults =
        defaults.filter_map(|option| Some((option.name.as_str(), option.default.as_deref()?)));
    let mut options = Options::default();
    defaults.chain(given.iter().copied()).for_each(|(name, value)| options.set(name, value));
    options
}
