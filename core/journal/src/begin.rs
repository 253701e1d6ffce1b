use perfrig_batch::slurm;
use perfrig_experiment::{Experiment, FORMAT, Input, Masked, PluginUsed, Settings, Status};
use perfrig_sdk::OsText;

use crate::this_process;

/// The record of a measurement that this process is about to make.
pub fn new_experiment(
    command: &[OsText],
    program: &OsText,
    strategy: &str,
    settings: &Settings,
    plugins: Vec<PluginUsed>,
) -> Experiment {
    Experiment {
        format: FORMAT,
        perfrig: env!("CARGO_PKG_VERSION").into(),
        status: Status::Running,
        started: chrono::Local::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, false),
        command: command.into(),
        program: program.clone(),
        working_directory: std::env::current_dir().unwrap_or_default().into(),
        standard_input: Input::of_this_process(),
        masked: Masked::default(),
        strategy: strategy.into(),
        settings: settings.clone(),
        plugins,
        nodes: Vec::new(),
        job: slurm::this_job(),
        owner: this_process(),
        unavailable: Vec::new(),
        warnings: Vec::new(),
        notes: Vec::new(),
        unwritten: Vec::new(),
        main_pass: 1,
        passes: Vec::new(),
        counters: Vec::new(),
    }
}
