//! A whole measurement: asks the strategy, runs its passes and keeps the results.

mod passes;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use perfrig_batch::Launch;
use perfrig_experiment::{Durability, Experiment, PluginUsed, Settings, Status};
use perfrig_experiment::{FORMAT, REPRODUCE_FILE, write_file};
use perfrig_sdk::wire::Connection;
use perfrig_sdk::{Next, OsText, Pass, Progress};

use crate::launch;
use crate::pass::Runner;
use crate::plugins::{Patience, Pending};
use crate::process::{Signals, StdinMark};
use crate::record::Recorder;
use crate::store::{self, Directory};
use crate::{Error, Installed, Plugins, Warnings};

/// Ends a strategy that never stops.
const MAX_PASSES: usize = 10_000;
const PATIENCE_AFTER_SIGNAL: Duration = Duration::from_secs(3);

/// What to measure, and how.
pub struct Request {
    /// The program and its arguments.
    pub command: Vec<OsText>,
    pub strategy: String,
    pub settings: Settings,
    /// `None` makes a new directory in the current one.
    pub output: Option<PathBuf>,
    /// The content of `reproduce.sh`.
    pub reproduce: Vec<u8>,
    /// A command, valid on every node, that passes its further arguments to [`crate::assist`].
    pub helper: Vec<OsText>,
}

pub struct Measured {
    pub directory: PathBuf,
    /// Complete even if its files could not be written.
    pub experiment: Experiment,
    /// That of the first pass that failed, as a shell would show it.
    pub status: u8,
}

/// Measures a program. An error means that it has not run.
///
/// Call it from the main thread, which adopts the program's orphans and waits for any child of
/// its own that ends meanwhile. Until it returns, signals are passed on to the program.
pub fn measure(
    plugins: &Plugins,
    request: &Request,
    warnings: &Warnings,
) -> Result<Measured, Error> {
    request.command.first().ok_or(Error::Usage("name a program to measure".into()))?;
    let launch = launch::parse(&request.command);
    let mut settings = request.settings.clone();
    if settings.base.processes == 1 {
        settings.base.processes = launch.processes().filter(|it| *it > 0).unwrap_or(1);
    }
    let strategy = plugins.strategy(&request.strategy)?;
    let signals = Signals::catch().map_err(Error::system("catch signals"))?;
    let directory = match &request.output {
        Some(path) => Directory::claim(path)?,
        None => Directory::create_numbered(&default_name(
            launch.program().as_ref(),
            &request.strategy,
            &settings.base,
        ))?,
    };
    let Request { command, helper, .. } = request;
    let runner = Runner {
        plugins,
        command,
        settings: &settings,
        helper,
        signals: &signals,
        broken: BTreeSet::new(),
    };
    let experiment =
        Experiment { settings: settings.clone(), ..describe(plugins, request, warnings) };
    let mut measurement = Measurement {
        runner,
        launch,
        directory,
        experiment,
        warnings,
        status: 0,
        stdin: StdinMark::here(),
        last: None,
    };

    let result = measurement.prepare(request).and_then(|()| measurement.follow(strategy));
    match result {
        Err(error) if measurement.experiment.passes.is_empty() => {
            measurement.directory.give_up();
            return Err(error);
        }
        Err(error) => measurement.stop_early(&error),
        Ok(()) => {}
    }
    Ok(measurement.finish(request))
}

fn default_name(program: &Path, strategy: &str, base: &Pass) -> String {
    let plain = |it: char| if it.is_ascii_alphanumeric() || "._+-".contains(it) { it } else { '_' };
    let program = program.file_name().unwrap_or_default().to_string_lossy();
    let program: String = program.chars().map(plain).take(64).collect();
    let Pass { processes, threads, .. } = *base;
    let inherited =
        || std::env::var("OMP_NUM_THREADS").ok()?.split(',').next()?.trim().parse().ok();
    let threads = threads.or_else(inherited).unwrap_or(1);
    format!("perfrig_{program}_{strategy}_{processes}x{threads}")
}

fn describe(plugins: &Plugins, request: &Request, warnings: &Warnings) -> Experiment {
    let used = |Installed { description, file, .. }: &Installed| PluginUsed {
        name: description.name.clone(),
        version: description.version.clone(),
        file: file.as_ref().map(OsText::from),
    };
    Experiment {
        format: FORMAT,
        perfrig: env!("CARGO_PKG_VERSION").into(),
        status: Status::Running,
        started: chrono::Local::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, false),
        command: request.command.clone(),
        working_directory: std::env::current_dir().unwrap_or_default().into(),
        strategy: request.strategy.clone(),
        settings: request.settings.clone(),
        plugins: plugins.iter().map(used).collect(),
        nodes: Vec::new(),
        owner: store::this_process(),
        unavailable: Vec::new(),
        warnings: warnings.all(),
        unwritten: Vec::new(),
        main_pass: 1,
        passes: Vec::new(),
        counters: Vec::new(),
    }
}

struct Measurement<'a> {
    runner: Runner<'a>,
    launch: Launch,
    directory: Directory,
    experiment: Experiment,
    warnings: &'a Warnings,
    status: u8,
    stdin: StdinMark,
    /// The latest pass's recorder. It is closed late, when the reserve may be spent on it.
    last: Option<Arc<Recorder>>,
}

impl Measurement<'_> {
    /// Writing now finds an unwritable directory before the program starts.
    fn prepare(&self, request: &Request) -> Result<(), Error> {
        let written = self.write_script(request);
        written
            .and_then(|()| self.experiment.write(&self.directory.path, Durability::Cached))
            .map_err(|error| match error {
                perfrig_experiment::Error::Write { source, .. } => self.unwritable(source),
                other => other.into(),
            })?;
        self.directory.reserve_space();
        Ok(())
    }

    fn write_script(&self, request: &Request) -> Result<(), perfrig_experiment::Error> {
        let path = self.directory.path.join(REPRODUCE_FILE);
        write_file(&path, &request.reproduce, 0o777, Durability::Cached)
    }

    fn unwritable(&self, source: std::io::Error) -> Error {
        Error::Unwritable { path: self.directory.shown.clone(), source }
    }

    fn follow(&mut self, strategy: &Installed) -> Result<(), Error> {
        let name = &strategy.description.name;
        let connection = Arc::new(Mutex::new(Connection::new((strategy.connect)())));
        let settings = self.runner.settings;
        let mut progress = Progress::default();
        (progress.command, progress.base) = (self.runner.command.into(), settings.base.clone());
        progress.options = settings.options.get(name).cloned().unwrap_or_default();
        if strategy.description.chooses_groups {
            progress.groups = self.runner.plugins.countable_groups(settings);
        }
        loop {
            let next = match self.ask(connection.clone(), &progress)? {
                Ok(next) => next,
                Err(why) if why.is_unavailable() => {
                    return Err(Error::Refused { name: name.clone(), why: why.to_string() });
                }
                Err(why) => {
                    self.warnings.warn(&format!("going on without strategy '{name}': {why}"));
                    let none_yet = progress.passes.is_empty();
                    return if none_yet { self.run(&settings.base).map(drop) } else { Ok(()) };
                }
            };
            self.experiment.main_pass = next.main_pass.unwrap_or(self.experiment.main_pass);
            match next.pass {
                Some(pass) => progress.passes.push(self.run(&pass)?),
                None => return Ok(()),
            }
        }
    }

    /// A strategy may take its time, since it may be asking the user. A signal ends the wait.
    fn ask(
        &self,
        strategy: Arc<Mutex<Connection>>,
        progress: &Progress,
    ) -> Result<perfrig_sdk::Result<Next>, Error> {
        let (question, signals) = (progress.clone(), self.runner.signals);
        let pending = Pending::spawn(move || strategy.lock().next(question));
        // Most likely it has no further pass, and then the signal was the program's affair alone.
        let mut patience = Patience::new(PATIENCE_AFTER_SIGNAL);
        let answer = pending.wait_while(|| signals.interrupted().is_none() || patience.lasts());
        let answer =
            answer.ok_or_else(|| Error::Interrupted(signals.interrupted().unwrap_or(0)))?;
        Ok(answer.and_then(|next| {
            let problem = match &next.pass {
                None if progress.passes.is_empty() => Some("it asked for no pass".into()),
                Some(_) if progress.passes.len() >= MAX_PASSES => {
                    Some(format!("it asked for more than {MAX_PASSES} passes"))
                }
                Some(pass) => self.runner.cast(pass).err(),
                None => None,
            };
            problem.map_or(Ok(next), |problem| Err(perfrig_sdk::Error::failed(problem)))
        }))
    }

    fn stop_early(&mut self, error: &Error) {
        let passes = self.experiment.passes.len();
        self.warnings.warn(&format!("stopping after pass {passes}: {error}"));
        if self.status == 0 {
            self.status = error.exit_status();
        }
    }

    fn finish(mut self, request: &Request) -> Measured {
        self.directory.free_space_for_series();
        self.close_journal();
        if self.experiment.main().is_none() {
            let named = std::mem::replace(&mut self.experiment.main_pass, 1);
            self.warnings
                .warn(&format!("the strategy's main pass, {named}, did not run; showing 1"));
        }
        if !self.directory.path.join(REPRODUCE_FILE).exists() {
            let _ = self.write_script(request);
        }
        let Self { directory, mut experiment, warnings, status, .. } = self;
        (experiment.status, experiment.owner) = (Status::Complete, None);
        experiment.warnings = warnings.all();
        store::publish(&directory, &mut experiment);
        if experiment.unwritten.is_empty() {
            let _ = std::fs::remove_dir_all(directory.journals());
        }
        experiment.all_warnings().iter().for_each(|warning| drop(warnings.warn(warning)));
        Measured { directory: directory.shown, experiment, status }
    }
}
