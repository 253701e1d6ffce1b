use std::path::{Path, PathBuf};

use perfrig_experiment::Experiment;
use perfrig_profile::Profile;
use perfrig_report::{Comparison, Input, is_profile};

use crate::output::{self, Failure, Form};

/// Apart from 1 and 2, so that a script can tell a slow program from a failed comparison.
const REGRESSION: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// Experiments or .cubex files, the baseline first. A directory of experiments counts as repetitions of one
    #[arg(value_name = "DIR", required = true)]
    directories: Vec<PathBuf>,

    /// Exit with 3 if the wall time has grown by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,

    /// Judge this row instead, such as energy, peak-memory or a function; may be repeated
    #[arg(long, value_name = "ROW", requires = "fail_above")]
    fail_on: Vec<String>,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Form,
}

/// A bare 0.05 could mean 5% or a twentieth of one.
fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().strip_suffix('%').and_then(|digits| digits.trim().parse::<f64>().ok());
    let number = number.filter(|percent| percent.is_finite() && *percent >= 0.0);
    number.map(|percent| percent / 100.0).ok_or("write a percentage with its sign, such as 5%")
}

fn open(path: &Path) -> Result<Input, Failure> {
    let open = |directory: PathBuf| Experiment::read(&directory).map(|read| (directory, read));
    let directories = Input::directories(Experiment::directory_of(path));
    let (profiles, experiments): (Vec<_>, Vec<_>) =
        directories.into_iter().partition(|path| is_profile(path));
    let experiments = experiments.into_iter().map(open);
    Ok(Input {
        name: path.to_string_lossy().into(),
        experiments: experiments.collect::<Result<_, _>>().map_err(perfrig_host::Error::from)?,
        profiles: profiles.iter().map(Profile::open).collect::<Result<_, _>>()?,
    })
}

pub fn run(args: &Args) -> Result<u8, Failure> {
    if args.fail_above.is_some() && args.directories.len() < 2 {
        return Err(output::usage("--fail-above needs two experiments: name the baseline first"));
    }
    let inputs: Result<Vec<_>, _> = args.directories.iter().map(|path| open(path)).collect();
    let mut comparison = Comparison::new(&inputs?).map_err(|why| Failure::new(1, why))?;
    let default = args.fail_on.is_empty().then_some("wall time");
    let mut rows = args.fail_on.iter().map(String::as_str).chain(default);
    let judge = |limit| rows.try_for_each(|row| comparison.judge(row, limit));
    let judged = args.fail_above.map_or(Ok(()), judge);
    args.format.print(&comparison, || comparison.to_string(), || comparison.page())?;
    comparison.regressions.iter().for_each(|regression| output::error(regression));
    judged.map_err(|why| Failure::new(1, why))?;
    Ok(if comparison.regressions.is_empty() { 0 } else { REGRESSION })
}
