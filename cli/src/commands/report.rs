use std::path::PathBuf;

use perfrig_experiment::EXPERIMENT_FILE;
use perfrig_report::Summary;

use crate::output::{self, Failure, Format};

#[derive(clap::Args)]
pub struct Args {
    /// A directory that 'perfrig run' made
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let mut directory = args.directory.clone();
    if directory.ends_with(EXPERIMENT_FILE) && directory.is_file() {
        directory.pop();
    }
    if directory.as_os_str().is_empty() {
        directory.push(".");
    }
    let experiment = perfrig_host::open(&directory)?;
    experiment.all_warnings().iter().for_each(|warning| output::warning(warning));
    let summary = Summary::new(&experiment, &directory);
    output::result(args.format, &summary, &summary)
}
