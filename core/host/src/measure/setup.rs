//! What follows from a request before anything runs.

use std::collections::BTreeSet;

use perfrig_batch::slurm;
use perfrig_experiment::{Experiment, FORMAT, Input, Masked, PluginUsed, Settings, Status};
use perfrig_process::Signals;
use perfrig_sdk::OsText;

use super::Request;
use crate::pass::Runner;
use crate::subject::Subject;
use crate::{Error, Installed, Plugins, Warnings};

pub(super) struct Setup {
    pub subject: Subject,
    /// The request's, with the number of processes that the command's own launcher names.
    pub settings: Settings,
}

impl Setup {
    pub fn new(request: &Request) -> Result<Self, Error> {
        request.command.first().ok_or(Error::Usage("name a program to measure".into()))?;
        let (subject, mut settings) = (Subject::of(&request.command), request.settings.clone());
        if let Some(count) = subject.launch.processes().filter(|count| *count > 0)
            && !settings.chosen.processes
        {
            (settings.base.processes, settings.chosen.processes) = (count, true);
        }
        let words = request.command.iter().map(OsText::as_os_str);
        let own =
            perfrig_batch::assigned(words, "OMP_NUM_THREADS").and_then(|value| value.to_str());
        if let Some((threads, own)) = settings.base.threads.zip(own.and_then(outer_threads))
            && threads != own
        {
            return Err(Error::Usage(format!(
                "-t {threads} contradicts the command's OMP_NUM_THREADS={own}; leave out one of them"
            )));
        }
        Ok(Self { subject, settings })
    }
}

/// The first number of `OMP_NUM_THREADS`; the others are for nested regions.
fn outer_threads(value: &str) -> Option<u32> {
    value.split(',').next()?.trim().parse().ok()
}

pub(super) fn runner<'a>(
    plugins: &'a Plugins,
    request: &'a Request,
    Setup { subject, settings }: &'a Setup,
    signals: &'a Signals,
) -> Runner<'a> {
    let Request { command, helper, .. } = request;
    let sets_processes = settings.base.processes > 1;
    let (program, instrumentation) = (&subject.program, subject.instrumentation);
    Runner {
        plugins,
        command,
        program,
        instrumentation,
        settings,
        helper,
        signals,
        broken: BTreeSet::new(),
        sets_processes,
    }
}

/// The name that an experiment gets without `-o`, before a number is added.
pub fn default_output(
    command: &[OsText],
    strategy: &str,
    processes: u32,
    threads: Option<u32>,
) -> String {
    let mut settings = Settings::default();
    (settings.base.processes, settings.base.threads) = (processes, threads);
    default_name(&Setup { subject: Subject::of(command), settings }, strategy)
}

pub(super) fn default_name(setup: &Setup, strategy: &str) -> String {
    let processes = setup.settings.base.processes;
    let allocated = setup.subject.launch.allocated_processes().filter(|_| processes == 1);
    name_with_size(setup, strategy, &allocated.unwrap_or(processes).to_string())
}

pub(super) fn name_with_size(setup: &Setup, strategy: &str, processes: &str) -> String {
    let Setup { subject, settings } = setup;
    let plain = |text: &str| -> String {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._+-".contains(letter);
        text.chars().map(|letter| if is_plain(letter) { letter } else { '_' }).take(64).collect()
    };
    let inherited = || outer_threads(&std::env::var("OMP_NUM_THREADS").ok()?);
    let threads = settings.base.threads.or_else(inherited);
    let task =
        slurm::this_job().and_then(|job| job.array_task).map(|task| format!("_{}", plain(&task)));
    format!(
        "perfrig_{}_{strategy}_{processes}x{}{}",
        plain(&subject.name),
        threads.unwrap_or(1),
        task.unwrap_or_default()
    )
}

pub(super) fn describe(plugins: &Plugins, request: &Request, warnings: &Warnings) -> Experiment {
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
        program: OsText::default(),
        working_directory: std::env::current_dir().unwrap_or_default().into(),
        standard_input: Input::of_this_process(),
        masked: Masked::default(),
        strategy: request.strategy.clone(),
        settings: request.settings.clone(),
        plugins: plugins.iter().map(used).collect(),
        nodes: Vec::new(),
        job: slurm::this_job(),
        owner: perfrig_journal::this_process(),
        unavailable: Vec::new(),
        warnings: warnings.all(),
        notes: Vec::new(),
        unwritten: Vec::new(),
        main_pass: 1,
        passes: Vec::new(),
        counters: Vec::new(),
    }
}
