//! Drives a program that was built with Score-P, through Score-P's variables.

use std::fs;
use std::path::Path;

use perfrig_experiment::{Durability, write_file};
use perfrig_profile::{Filter, PROFILE_FILE};
use perfrig_sdk::{Error as Why, Exit, OsText, Pass};

use crate::Error;
use crate::store::Directory;

/// Gives the pass with the variables that make Score-P follow it.
pub fn prepare(plan: &Pass, number: usize, directory: &Directory) -> Result<Pass, Error> {
    let mut pass = plan.clone();
    if plan.filter.is_none() {
        pass.filter = users_filter(plan)?;
    }
    let mut set =
        |name: &str, value: OsText| pass.environment.insert(format!("SCOREP_{name}"), value);
    // It must not exist yet, or Score-P would rename it and all that it holds.
    set("EXPERIMENT_DIRECTORY", directory.scorep(number).into());
    set("ENABLE_PROFILING", "true".into());
    set("PROFILING_BASE_NAME", "profile".into());
    let is_users_alone = plan.filter.is_none() && plan.exclude.is_empty();
    let text = Filter::text_with(pass.filter.as_deref(), &plan.exclude);
    if let Some(text) = text.filter(|_| !is_users_alone) {
        let path = directory.journals().join(format!("filter-{number}"));
        // Under `srun perfrig run`, another rank may be writing it too.
        let written = || write_file(&path, text.as_bytes(), 0o600, Durability::Cached);
        if !path.exists() {
            written().or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
        }
        set("FILTERING_FILE", path.into());
    }
    Ok(pass)
}

/// The experiment keeps it, since its profile cannot show what the filter took out.
fn users_filter(plan: &Pass) -> Result<Option<String>, Error> {
    const VARIABLE: &str = "SCOREP_FILTERING_FILE";
    let planned = plan.environment.get(VARIABLE).map(|value| value.as_os_str().into());
    let file = planned.or_else(|| std::env::var_os(VARIABLE)).filter(|file| !file.is_empty());
    match file.map(Filter::read).transpose() {
        Ok(filter) => Ok(filter.map(|filter| filter.portable_text().into())),
        // The program may find it in a directory of its own.
        Err(_) if plan.exclude.is_empty() => Ok(None),
        Err(why) => Err(Error::Usage(format!("{VARIABLE}: {why}"))),
    }
}

/// Puts Score-P's profile where perfrig's own would be, or gives the likely reason why there is none.
pub fn adopt_profile(number: usize, exit: Option<Exit>, directory: &Directory) -> Result<(), Why> {
    let own = directory.scorep(number);
    let (profile, place) = (own.join(PROFILE_FILE), directory.merged_profile(number));
    if !profile.exists() {
        return Err(likely_cause(&own, exit));
    }
    let adopted = fs::hard_link(&profile, &place).or_else(|_| fs::copy(&profile, &place).map(drop));
    adopted.map_err(|error| Why::failed(format!("cannot copy {}: {error}", profile.display())))
}

fn likely_cause(own: &Path, exit: Option<Exit>) -> Why {
    let keeps_crashes =
        "'perfrig instrument' in place of Score-P keeps a profile however the program ends";
    let (cause, remedy) = match exit {
        Some(Exit::Signal(6) | Exit::Code(134)) => (
            "the program aborted, as Score-P makes it do when its memory is used up or an exception leaves a function".into(),
            "see its messages above; raise SCOREP_TOTAL_MEMORY, or use a filter",
        ),
        Some(signal @ Exit::Signal(_)) => (format!("the program was {signal}"), keeps_crashes),
        _ if !own.exists() => ("its measurement never started".into(), "see its messages above, and check that the program got as far as MPI_Init"),
        Some(Exit::Code(0)) => ("the program most likely ended by _exit".into(), keeps_crashes),
        _ => ("the program most likely crashed, or called MPI_Abort or _exit".into(), keeps_crashes),
    };
    Why::unavailable(format!("Score-P left no profile: {cause}"), remedy)
}
