use std::ffi::OsString;
use std::path::PathBuf;

use perfrig_host::{Assignment, Error, Plugins, Request, Warnings, measure, parse_interval};
use perfrig_report::Summary;

use crate::builtins::DEFAULT_STRATEGY;
use crate::output::{self, Failure};
use crate::reproduce;
use crate::setup::Setup;

#[derive(clap::Args)]
#[command(
    args_override_self = true,
    override_usage = "perfrig run [OPTIONS] -- <PROGRAM> [ARGS]..."
)]
pub struct Args {
    /// How to measure; see the list below
    #[arg(long, value_name = "NAME", default_value = DEFAULT_STRATEGY)]
    strategy: String,

    /// Where to keep the results [default: perfrig_PROGRAM_STRATEGY_PROCESSESxTHREADS]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// Set OMP_NUM_THREADS for the program
    #[arg(short, long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=65536))]
    threads: Option<u32>,

    /// Time between samples, from 10ms [default: 1s]
    #[arg(long, value_name = "TIME", env = "PERFRIG_INTERVAL", value_parser = parse_interval)]
    interval: Option<f64>,

    #[command(flatten)]
    setup: Setup,

    /// Print no summary
    #[arg(short, long)]
    quiet: bool,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// `flags` are the values of the strategy's flags.
pub fn run(
    args: Args,
    flags: Vec<Assignment>,
    plugins: &Plugins,
    warnings: &Warnings,
) -> Result<u8, Failure> {
    let failure =
        |error: Error| Failure { message: error.to_string(), status: error.exit_status() };
    let (mut settings, without) = args.setup.resolve(flags, plugins, warnings).map_err(failure)?;
    settings.base.threads = args.threads;
    settings.base.interval = args.interval.unwrap_or(settings.base.interval);
    let mut request = Request {
        command: args.command.into_iter().map(Into::into).collect(),
        strategy: args.strategy,
        settings,
        output: args.output,
        reproduce: Vec::new(),
    };
    request.reproduce = reproduce::script(&request, &without);

    let measured = measure(plugins, &request, warnings).map_err(failure)?;
    if !args.quiet {
        output::to_stderr(&format!(
            "\n{}",
            Summary::new(&measured.experiment, &measured.directory)
        ));
    }
    Ok(measured.status)
}
