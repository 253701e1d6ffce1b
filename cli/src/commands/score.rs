use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use perfrig_batch::jobs::results::unused;
use perfrig_experiment::draft::{Durability, replace_within};
use perfrig_experiment::privacy::Limit;
use perfrig_profile::{Filter, Order, Profile, Score, ScoreRule, TableOptions};

use crate::output::{self, Failure, Format, usage};

/// Under this name, the binary is this command.
pub const LINK_NAME: &str = "scorep-score";

#[derive(clap::Parser)]
#[command(name = LINK_NAME, version, max_term_width = 100, args_override_self = true)]
#[command(about = "Estimate the size of a trace from a profile, and generate filters")]
pub struct Args {
    /// List every region
    #[arg(short = 'r')]
    regions: bool,

    /// Show mangled names
    #[arg(short)]
    mangled: bool,

    /// Show the effect of this filter
    #[arg(short, value_name = "FILTER")]
    filter: Option<PathBuf>,

    /// The number of hardware counters that the trace is to have
    #[arg(short, value_name = "N", default_value_t = 0)]
    counters: u16,

    /// The order of the lines
    #[arg(
        short,
        value_name = "ORDER",
        value_enum,
        ignore_case = true,
        default_value = "maxbuffer"
    )]
    sort: Sort,

    /// Write initial_scorep.filter. LIST is key=value,... with the defaults bufferpercent=1,
    /// timepervisit=1 (us), visits=0, bufferabsolute=0 (MiB) and type=usr (or com, both).
    /// With 'all', write max_scorep.filter, which excludes all that can be
    #[arg(short, value_name = "LIST")]
    generate: Option<Option<OsString>>,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,

    /// A .cubex file, or an experiment directory that holds profile.cubex
    #[arg(required_unless_present = "generate")]
    file: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "lower")]
enum Sort {
    MaxBuffer,
    TotalTime,
    TimePerVisit,
    Visits,
    Name,
}

impl Args {
    /// In `-g FILE`, what follows `-g` is not its list.
    fn file_and_rule(&self) -> Result<(&Path, Option<ScoreRule>), Failure> {
        let is_list = |word: &OsStr| word == "all" || word.as_encoded_bytes().contains(&b'=');
        let (file, list) = match (&self.file, &self.generate) {
            (Some(file), list) => (file.as_path(), list.clone().map(Option::unwrap_or_default)),
            (None, Some(Some(word))) if Path::new(word).exists() || !is_list(word) => {
                (Path::new(word), Some(OsString::new()))
            }
            (None, _) => return Err(usage("the profile is missing; name it last")),
        };
        let rule = list.map(|list| list.to_string_lossy().parse()).transpose();
        Ok((file, rule.map_err(|problem| usage(format!("-g: {problem}")))?))
    }
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let (file, rule) = args.file_and_rule()?;
    let filter = args.filter.as_ref().map(Filter::read).transpose()?;
    let profile = Profile::open(file)?;
    let score = Score::new(&profile, filter.as_ref(), args.counters.into())?;
    let order = match args.sort {
        Sort::MaxBuffer => Order::MaxBuffer,
        Sort::TotalTime => Order::TotalTime,
        Sort::TimePerVisit => Order::TimePerVisit,
        Sort::Visits => Order::Visits,
        Sort::Name => Order::Name,
    };
    output::warn_all(&score.caveats());
    let table = score.table(TableOptions {
        list_regions: args.regions,
        mangled_names: args.mangled,
        order,
    });
    output::result(args.format, &table, &table)?;
    let origins = [profile.path()].into_iter().chain(args.filter.as_deref());
    let limit = Limit::of(origins, ".".as_ref());
    rule.map_or(Ok(()), |rule| keep_filter(rule.file_name(), &score.generate(&rule, order), limit))
}

/// A file of that name may have been edited, so it is renamed, once the new one is written.
fn keep_filter(name: &str, text: &str, limit: Limit) -> Result<(), Failure> {
    let (path, time) = (Path::new(name), chrono::Local::now().format("%Y%m%d_%H%M"));
    let backup = path.symlink_metadata().is_ok().then(|| unused(format!("{name}_{time}").as_ref()));
    let written = replace_within(path, limit.apply(0o666), Durability::Synced, |draft| {
        std::fs::write(draft, text)?;
        backup.as_ref().map_or(Ok(()), |backup| std::fs::rename(name, backup))
    });
    written.map_err(|error| Failure::new(1, error))?;
    let earlier = backup.map(|backup| format!(" The earlier one is now {}.", backup.display()));
    let earlier = earlier.unwrap_or_default();
    output::to_stderr(&format!(
        "\nWrote {name}.{earlier}\n\
         Use it with 'perfrig run --strategy finetuned --filter {name}', \
         or as Score-P's SCOREP_FILTERING_FILE.\n"
    ));
    Ok(())
}
