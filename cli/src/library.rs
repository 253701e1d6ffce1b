//! What other programs may call.

use std::ffi::OsString;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use perfrig_experiment::{PASSES_DIRECTORY, Status};
use perfrig_host::{Plugins, Warnings};
use perfrig_profile::PROFILE_FILE;
use perfrig_sdk::PassSummary;

use crate::commands::{report, run};
use crate::output::{self, Failure};

/// The first argument with which a measurement starts this program again, to help it.
const HELPER_ARGUMENT: &str = "--perfrig-helper";

/// Why nothing was measured or read. Its text names the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self(failure.message)
    }
}

/// The right to measure, which [`enter`] gives to the main thread.
pub struct Perfrig {
    main_thread: PhantomData<*const ()>,
}

/// Wraps the whole of `main`.
///
/// A measurement starts copies of this program as its helpers, one around each MPI rank for
/// example. In such a copy, this does the helper's work and does not call `work`.
pub fn enter(work: impl FnOnce(&mut Perfrig) -> ExitCode) -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    match arguments.split_first() {
        Some((first, rest)) if first == HELPER_ARGUMENT => output::end(
            perfrig_host::assist(rest, &Warnings::new(output::warning)).map_err(output::failure),
        ),
        _ => work(&mut Perfrig { main_thread: PhantomData }),
    }
}

impl Perfrig {
    /// Does what `perfrig run FLAGS -- COMMAND` does, and prints nothing. A strategy's options are
    /// given with `--set`. The queue's flags and `--dry-run` are refused.
    ///
    /// A program that fails is no error: see [`PassSummary::exit`]. Until this returns, signals are
    /// passed on to the program, and any child of this thread that ends is waited for.
    pub fn measure(
        &mut self,
        flags: impl IntoIterator<Item: Into<OsString>>,
        command: impl IntoIterator<Item: Into<OsString>>,
    ) -> Result<Experiment, Error> {
        let words = flags.into_iter().map(Into::into).chain(["--".into()]);
        let args = run::Args::of_library(words.chain(command.into_iter().map(Into::into)))?;
        let warnings = Warnings::new(|_| {});
        let plugins = Plugins::discover(&Plugins::search_path(), &warnings);
        let mut request = args.request("perfrig".into(), &plugins, &warnings)?;
        let this_program = std::env::current_exe().map_err(|error| Error(error.to_string()))?;
        request.helper = vec![this_program.into(), HELPER_ARGUMENT.into()];
        request.inform = |_| {};
        let measured =
            perfrig_host::measure(&plugins, &request, &warnings).map_err(output::failure)?;
        report::conclude(&measured, &plugins, &warnings, report::Length::Nothing);
        Ok(Experiment::new(measured.directory, &measured.experiment, warnings.all()))
    }
}

/// The results of a measurement. Its directory has the rest, in documented formats.
#[derive(Clone, Debug)]
pub struct Experiment {
    directory: PathBuf,
    passes: Vec<PassSummary>,
    main: usize,
    warnings: Vec<String>,
}

impl Experiment {
    /// Reads a directory. Like `perfrig report`, it completes one whose measurement was killed, and
    /// then has a warning. One that is still being measured is an error.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, Error> {
        let directory = directory.as_ref();
        let recorded = perfrig_journal::open(directory).map_err(Failure::from)?;
        let mut warnings = recorded.all_warnings();
        if recorded.status == Status::Running {
            let name = directory.display();
            return Err(Error(format!("{name} is still being measured; wait for its end")));
        } else if recorded.status == Status::Recovered {
            warnings.push("perfrig was killed, so the figures may cover only a part".into());
        }
        Ok(Self::new(directory.into(), &recorded, warnings))
    }

    fn new(
        directory: PathBuf,
        recorded: &perfrig_experiment::Experiment,
        mut warnings: Vec<String>,
    ) -> Self {
        let mut passes = Vec::new();
        for pass in &recorded.passes {
            let mut summary = pass.summary(&recorded.counters);
            if pass.call_paths.as_ref().is_some_and(|paths| paths.is_exact()) {
                let place = match recorded.passes.len() {
                    1 => directory.clone(),
                    _ => directory.join(PASSES_DIRECTORY).join(pass.number.to_string()),
                };
                match perfrig_journal::overview(&place.join(PROFILE_FILE)) {
                    Ok(mut call_paths) => summary.regions = call_paths.shorten(),
                    Err(why) => warnings.push(why.to_string()),
                }
            }
            passes.push(summary);
        }
        let main = recorded.passes.iter().position(|pass| pass.number == recorded.main_pass);
        Self { directory, passes, main: main.unwrap_or(0), warnings }
    }

    /// Where its files are.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Each run of the program, in order. There is at least one.
    pub fn passes(&self) -> &[PassSummary] {
        &self.passes
    }

    /// The one that the report shows.
    pub fn main_pass(&self) -> &PassSummary {
        &self.passes[self.main]
    }

    /// What `perfrig run` would have warned of.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
