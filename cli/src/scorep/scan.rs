//! Scalasca's `scan`, which becomes `perfrig run`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use perfrig_batch::Subject;
use perfrig_batch::scorep::{self, Variables, archive_name, parse_switch};
use perfrig_journal::room::{holds_experiment, set_aside};
use perfrig_sdk::{Instrumentation, OsText};
use perfrig_settings::format::shell_word;

use crate::builtins::TRACING_STRATEGY;
use crate::commands::run::this_perfrig;
use crate::output::{self, Failure, Format, usage};

/// Measure a program, with the flags of Scalasca's scan
#[derive(clap::Parser)]
#[command(name = "scan", version, args_override_self = true, max_term_width = 100)]
#[command(override_usage = "scan [OPTIONS] [LAUNCHER [ARGS]...] <PROGRAM> [ARGS]...")]
pub struct Args {
    /// Record a profile, which is the default
    #[arg(short)]
    summary: bool,

    /// Record a trace too, and find its wait states
    #[arg(short)]
    trace: bool,

    /// Measure nothing, unless -s or -t is given
    #[arg(short)]
    quiescent: bool,

    /// Show the analysis of an earlier -t instead of running
    #[arg(short)]
    analyse: bool,

    /// Where to keep the results [default: scorep_PROGRAM_PROCESSESxTHREADS_sum or _trace]
    #[arg(short, value_name = "DIR")]
    experiment: Option<PathBuf>,

    /// Do not measure what this filter excludes
    #[arg(short, value_name = "FILTER")]
    filter: Option<PathBuf>,

    /// Wait until this file is gone
    #[arg(short, value_name = "FILE")]
    lock: Option<PathBuf>,

    /// Print the command instead of running it
    #[arg(short = 'n')]
    preview: bool,

    /// Print the command too
    #[arg(short, action = clap::ArgAction::Count)]
    verbose: u8,

    #[arg(short = 'R', short_alias = 'M', hide = true)]
    several_runs: Option<OsString>,

    /// The launcher, if there is one, the program and its arguments
    #[arg(value_name = "PROGRAM", required_unless_present_all = ["analyse", "experiment"], trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args, report: fn(&Path) -> Result<u8, Failure>) -> Result<u8, Failure> {
    if args.several_runs.as_ref().is_some_and(|count| count != "1") {
        return Err(usage(
            "-R and -M are not supported; 'perfrig run --strategy custom' takes a recipe of several runs",
        ));
    }
    let words = Vec::from_iter(args.command.iter().map(OsText::from));
    let (variables, subject) = (Variables::of(&words), Subject::of(&words));
    let traces = args.trace || args.analyse || variables.traces && !args.quiescent;
    let directory = args.experiment.clone().or(variables.directory);
    let directory = directory.unwrap_or_else(|| archive_name(&subject, traces).into());
    if args.analyse {
        return report(&directory);
    }

    let measures = traces || args.summary || variables.profiles && !args.quiescent;
    let mut command =
        Command::new(if measures { this_perfrig().into() } else { args.command[0].clone() });
    if measures {
        command.arg0("perfrig").args(["run", "-o"]).arg(&directory);
        // Score-P traces by itself.
        if traces && subject.instrumentation != Instrumentation::ScoreP {
            command.args(["--strategy", TRACING_STRATEGY]);
        }
        command.arg("--").arg(&args.command[0]);
    }
    command.args(&args.command[1..]);
    command.env(scorep::PROFILING, measures.to_string()).env(scorep::TRACING, traces.to_string());
    if let Some(file) = &args.filter {
        perfrig_profile::Filter::read(file)?;
        command.env(scorep::FILTER, std::path::absolute(file).unwrap_or(file.clone()));
    }
    if args.preview || args.verbose > 0 {
        let line = shown(&command);
        output::result(Format::Text, &line, &line)?;
    }
    if args.preview {
        return Ok(0);
    }
    while args.lock.as_ref().is_some_and(|file| file.exists()) {
        std::thread::sleep(Duration::from_millis(200));
    }
    if measures
        && std::env::var_os("SCAN_OVERWRITE")
            .is_some_and(|value| parse_switch(&value) == Some(true))
    {
        set_aside(&directory, None);
    }
    if measures && holds_experiment(&directory) {
        let remedy = "choose another with -e, or set SCAN_OVERWRITE=true to have it renamed once it has ended";
        return Err(Failure::new(
            1,
            format!("{} holds an experiment; {remedy}", directory.display()),
        ));
    }
    let error = command.exec();
    Err(Failure::new(127, format!("cannot start {}: {error}", command.get_program().display())))
}

fn shown(command: &Command) -> String {
    let variables = command.get_envs().map(|(name, value)| {
        [name.as_encoded_bytes(), b"=", &shell_word(value.unwrap_or_default())].concat()
    });
    let words = [command.get_program()].into_iter().chain(command.get_args()).map(shell_word);
    String::from_utf8_lossy(&Vec::from_iter(variables.chain(words)).join(&b' ')).into_owned() + "\n"
}
