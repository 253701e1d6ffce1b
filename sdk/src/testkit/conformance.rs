//! Takes a plugin through each of its roles as perfrig would, and lists what it does wrong.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde::{Deserialize, Serialize};

use super::{backend_checks, check_checks, source_checks, strategy_checks};
use crate::wire::abi::{EndpointBox, serve};
use crate::wire::{Connection, Setup};
use crate::{Description, Error, OptionKind, OptionSpec, Options, Plugin, Program, Result};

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

/// Runs the checks of `perfrig plugins check` in this process, on this machine, with `options`
/// laid over the plugin's defaults. Sources and backends measure a shell for a moment.
pub fn check(plugin: fn() -> Plugin, options: &[(&str, &str)]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut watcher = |step| {
        if let Step::Found(finding) = step {
            findings.push(finding);
        }
    };
    check_endpoint(&|| serve(plugin), options, &mut watcher);
    findings
}

/// What a check reports as it goes, so that a crash can be placed.
#[doc(hidden)]
#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    Begun(String),
    Found(Finding),
}

#[doc(hidden)]
pub fn check_endpoint(
    connect: &dyn Fn() -> EndpointBox,
    given: &[(&str, &str)],
    watcher: &mut dyn FnMut(Step),
) {
    let mut bench = Bench { connect, watcher, options: Options::default(), scratch: None };
    let Some(description) = bench.step("it describes itself", |it| it.connect().describe()) else {
        return;
    };
    bench.options = super::options_of(&description, given);
    bench.step("its description is complete", |_| completeness(&description));
    if description.tables.is_some() {
        source_checks::run(&mut bench);
    }
    if description.check.is_some() {
        check_checks::run(&mut bench);
    }
    if description.store {
        bench.step("its store leaves other kinds of file alone", source_checks::foreign_file);
    }
    if let Some(groups) = &description.groups {
        backend_checks::run(&mut bench, groups);
    }
    if description.profiler {
        super::profiler_checks::run(&mut bench);
    }
    if description.strategy {
        strategy_checks::run(&mut bench);
    }
}

pub(super) fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::failed(fault())) }
}

fn default_fits(OptionSpec { kind, default, .. }: &OptionSpec) -> bool {
    default.as_ref().is_none_or(|value| match kind {
        OptionKind::Flag => value.parse::<bool>().is_ok(),
        OptionKind::Integer => value.parse::<i64>().is_ok(),
        OptionKind::Number => value.parse().is_ok_and(f64::is_finite),
        OptionKind::Choice(choices) => choices.contains(value),
        OptionKind::Text | OptionKind::Path => true,
    })
}

fn completeness(it: &Description) -> Result<()> {
    let has_role = it.tables.is_some() || it.store || it.groups.is_some() || it.strategy;
    let has_role = has_role || it.profiler || it.check.is_some();
    require(has_role, || "it has no role; call a method such as source or check".into())?;
    require(!it.version.is_empty() && !it.help.is_empty(), || "it lacks a version or help".into())?;
    for option in &it.options {
        let name = &option.name;
        require(!option.help.is_empty(), || format!("option {name} has no help"))?;
        require(default_fits(option), || format!("option {name} refuses its own default"))?;
    }
    for column in it.tables.iter().flatten().flat_map(|table| &table.columns) {
        require(!column.help.is_empty(), || format!("column {} has no help", column.name))?;
    }
    for group in it.groups.iter().flatten() {
        let names: Vec<_> = group.events.iter().map(|event| &event.name).collect();
        let twice = (1..names.len()).find(|&at| names[..at].contains(&names[at]));
        require(twice.is_none(), || format!("group {} has an event twice", group.name))?;
    }
    Ok(())
}

/// What the checks of all roles share.
pub(super) struct Bench<'a> {
    connect: &'a dyn Fn() -> EndpointBox,
    watcher: &'a mut dyn FnMut(Step),
    pub options: Options,
    scratch: Option<PathBuf>,
}

impl Bench<'_> {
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
        let mut names = (0u32..).map(|it| format!("perfrig-check-{}-{it}", std::process::id()));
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

impl Drop for Bench<'_> {
    fn drop(&mut self) {
        self.scratch.take().map(std::fs::remove_dir_all);
    }
}

/// A program that waits to be released, and then works until it is ended.
pub(super) struct Subject(Child);

impl Subject {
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

impl Drop for Subject {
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
