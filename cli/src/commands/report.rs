use std::path::{Path, PathBuf};

use dialoguer::console::{colors_enabled, colors_enabled_stderr};
use perfrig_experiment::{Experiment, Status};
use perfrig_host::{Measured, Plugins, Warnings};
use perfrig_report::{Report, TextStyle, is_profile};
use perfrig_sdk::wire::judging::Checker;
use perfrig_series::{Error, Inputs, Reader};
use perfrig_settings::Assignment;

use crate::output::{self, Failure, Form, usage};
use crate::series_output::Console;
use crate::setup::parse_assignment;

#[derive(clap::Args)]
pub struct Args {
    /// A directory that 'perfrig run' made, a Score-P profile, or the HDF5 files of a Slurm job
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Set an option of a check; may be repeated
    #[arg(long, value_name = "PLUGIN.OPTION=VALUE", value_parser = parse_assignment)]
    set: Vec<Assignment>,

    /// Leave out these checks; '' leaves out none
    #[arg(long, value_name = "PLUGIN,...", value_delimiter = ',')]
    without: Option<Vec<String>>,

    /// Print every line of the summary, and not only those that fit one screen
    #[arg(long, env = "PERFRIG_FULL", value_parser = clap::builder::FalseyValueParser::new())]
    full: bool,

    /// Keep the text of source lines out of the page
    #[arg(long)]
    no_source: bool,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Form,
}

impl Args {
    /// For Scalasca's `square`, which shows all that there is.
    pub fn of(path: &Path) -> Self {
        Self {
            paths: vec![path.into()],
            set: Vec::new(),
            without: None,
            full: true,
            no_source: false,
            format: Form::Text,
        }
    }
}

/// Of the summary.
#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Nothing,
    Screen,
    Full,
}

/// What `run` does once an experiment is finished.
pub fn conclude(measured: &Measured, plugins: &Plugins, warnings: &Warnings, length: Length) {
    let Measured { experiment, directory, .. } = measured;
    let checkers = plugins.checkers(Some(experiment), &[], None, warnings).unwrap_or_default();
    let mut report =
        Report::of_experiment(experiment, directory, || readers(plugins, warnings), &checkers);
    report.warnings.iter().for_each(|warning| drop(warnings.warn(warning)));
    write_page(&report, experiment, directory, warnings);
    if length != Length::Nothing {
        report.shorten_commands();
        let style =
            TextStyle { is_full: length == Length::Full, has_bold: colors_enabled_stderr() };
        output::to_stderr(&format!("\n{}", report.text(style)));
    }
}

fn readers(plugins: &Plugins, warnings: &Warnings) -> Vec<Reader> {
    plugins
        .readers(warnings)
        .inspect_err(|why| drop(warnings.warn(&why.to_string())))
        .unwrap_or_default()
}

/// While other files are missing, it is left to the `report` that completes them.
fn write_page(report: &Report, experiment: &Experiment, directory: &Path, warnings: &Warnings) {
    if experiment.unwritten.is_empty()
        && let Err(why) = report.write_page(directory)
    {
        warnings.warn(&format!("{why}; 'perfrig report --format html' prints it"));
    }
}

fn of_job(files: &[PathBuf], readers: &[Reader], checkers: &[Checker]) -> Result<Report, Failure> {
    if files.iter().any(|path| path.is_dir() || is_profile(path)) {
        let others = "'perfrig compare' takes several experiments";
        return Err(usage(format!("name one experiment or profile; {others}")));
    }
    let inputs = Inputs::find(files, None, "", &Console::new("perfrig"));
    let report = inputs.and_then(|inputs| Report::of_job(&inputs, readers, checkers));
    report.map_err(|error| match error {
        Error::Usage(_) => usage("these are the files of several jobs; name those of one"),
        error => Failure::new(1, error),
    })
}

pub fn run(args: &Args, plugins: &Plugins, warnings: &Warnings) -> Result<(), Failure> {
    for name in args.without.iter().flatten().filter(|name| !name.is_empty()) {
        plugins.get(&name.trim().to_ascii_lowercase())?;
    }
    let readers = || readers(plugins, warnings);
    let checkers = |experiment: Option<&Experiment>| {
        plugins.checkers(experiment, &args.set, args.without.as_deref(), warnings)
    };
    let mut report = match &args.paths[..] {
        [path] if is_profile(path) => {
            Report::of_profile(path, perfrig_journal::overview(path)?, &checkers(None)?)?
        }
        [path] if !Experiment::directory_of(path).is_file() => {
            let directory = Experiment::directory_of(path);
            let was_unfinished = perfrig_journal::has_journals(directory);
            let mut experiment = perfrig_journal::open(directory)?;
            experiment.settings.no_source |= args.no_source;
            let checkers = checkers(Some(&experiment))?;
            let report = Report::of_experiment(&experiment, directory, readers, &checkers);
            if was_unfinished && experiment.status != Status::Running {
                write_page(&report, &experiment, directory, warnings);
            }
            report
        }
        files => of_job(files, &readers(), &checkers(None)?)?,
    };
    if args.no_source {
        report.leave_out_source();
    }
    output::warn_all(&report.warnings);
    if args.format != Form::Html {
        report.shorten_commands();
    }
    let style = TextStyle { is_full: args.full, has_bold: colors_enabled() };
    args.format.print(&report, || report.text(style), || report.page_for_stdout())
}
