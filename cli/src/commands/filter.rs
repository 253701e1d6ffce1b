use std::path::PathBuf;

use perfrig_profile::{Filter, FilterCheck, Profile};

use crate::output::{self, Failure, Format};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show what each rule matches in a profile, and the overhead that is left
    Check {
        /// A filter file in Score-P's format
        filter: PathBuf,

        /// A .cubex file, or an experiment directory that holds profile.cubex
        file: PathBuf,

        /// The form of the output
        #[arg(long, value_enum, ignore_case = true, default_value_t)]
        format: Format,
    },
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let Action::Check { filter, file, format } = &args.action;
    if filter.is_dir() || filter.extension().is_some_and(|ending| ending == "cubex") {
        let order = "the filter comes first, then the profile";
        return Err(output::usage(format!("{} is not a filter; {order}", filter.display())));
    }
    let (filter, profile) = (Filter::read(filter)?, Profile::open(file)?);
    let check = FilterCheck::new(&filter, &profile)?;
    output::result(*format, &check, &check)?;
    output::warn_all(check.warnings());
    Ok(())
}
