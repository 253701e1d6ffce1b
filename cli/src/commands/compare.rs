use std::path::{Path, PathBuf};

use perfrig_experiment::Experiment;
use perfrig_report::{CompareError, Comparison, Input};

use super::report::directory_of;
use crate::output::{self, Failure, Format};

/// Apart from 1 and 2, so that a script can tell a slow program from a failed comparison.
const REGRESSION: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// Experiments, the baseline first. A directory of experiments counts as repetitions of one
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
    format: Format,
}

/// A bare 0.05 could mean 5% or a twentieth of one.
fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().strip_suffix('%').and_then(|it| it.trim().parse::<f64>().ok());
    let number = number.filter(|it| it.is_finite() && *it >= 0.0);
    number.map(|it| it / 100.0).ok_or("write a percentage with its sign, such as 5%")
}

impl From<CompareError> for Failure {
    fn from(error: CompareError) -> Self {
        Self { message: error.to_string(), status: 1 }
    }
}

fn open(path: &Path) -> Result<Input, Failure> {
    let open = |directory: PathBuf| Experiment::read(&directory).map(|it| (directory, it));
    let experiments = Input::directories(&directory_of(path)).into_iter().map(open);
    Ok(Input {
        name: path.to_string_lossy().into(),
        experiments: experiments.collect::<Result<_, _>>().map_err(perfrig_host::Error::from)?,
    })
}

pub fn run(args: &Args) -> Result<u8, Failure> {
    if args.fail_above.is_some() && args.directories.len() < 2 {
        let message = "--fail-above needs two experiments: name the baseline first".into();
        return Err(Failure { message, status: 2 });
    }
    let inputs: Vec<Input> =
        args.directories.iter().map(|it| open(it)).collect::<Result<_, _>>()?;
    let mut comparison = Comparison::new(&inputs)?;
    let default = args.fail_on.is_empty().then_some("wall time");
    let mut rows = args.fail_on.iter().map(String::as_str).chain(default);
    let judged = args
        .fail_above
        .map_or(Ok(()), |limit| rows.try_for_each(|row| comparison.judge(row, limit)));
    output::result(args.format, &comparison, &comparison)?;
    comparison.regressions.iter().for_each(|it| output::error(it));
    judged?;
    Ok(if comparison.regressions.is_empty() { 0 } else { REGRESSION })
}
