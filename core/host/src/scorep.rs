//! Drives a program that was built with Score-P, through Score-P's variables.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use perfrig_experiment::{Durability, write_file};
use perfrig_journal::Directory;
use perfrig_profile::{Filter, PROFILE_FILE};
use perfrig_sdk::{Error as Why, Exit, OsText, Pass};

use crate::Error;

const FILTER_VARIABLE: &str = "SCOREP_FILTERING_FILE";

/// Gives the pass with the variables that make Score-P follow it.
pub fn prepare(
    plan: &Pass,
    command: &[OsText],
    number: usize,
    directory: &Directory,
    is_private: bool,
) -> Result<Pass, Error> {
    let mut pass = plan.clone();
    if plan.filter.is_none() {
        pass.filter = users_filter(plan, command)?;
    }
    let mut set =
        |name: &str, value: OsText| pass.environment.insert(format!("SCOREP_{name}"), value);
    // It must not exist yet, or Score-P would rename it and all that it holds.
    let own = if is_private { directory.closed_scorep(number) } else { directory.scorep(number) };
    set("EXPERIMENT_DIRECTORY", own.into());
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

/// The command, with the pass's values for those of Score-P's variables that it sets after `env`.
/// The pass's values allow for the user's.
pub fn command_for(plan: &Pass, command: &[OsText]) -> Vec<OsText> {
    let words: Vec<&OsStr> = command.iter().map(OsText::as_os_str).collect();
    let mut changed = command.to_vec();
    for (name, value) in plan.environment.iter().filter(|(name, _)| name.starts_with("SCOREP_")) {
        if let Some(at) = perfrig_batch::assignment_after_env(&words, name) {
            changed[at] =
                OsString::from_iter([name.as_ref(), "=".as_ref(), value.as_os_str()]).into();
        }
    }
    changed
}

/// From a recipe, the command or perfrig's own environment.
pub fn users_filter_file(plan: &Pass, command: &[OsText]) -> Option<OsString> {
    let planned = plan.environment.get(FILTER_VARIABLE).map(OsText::as_os_str);
    let in_command =
        perfrig_batch::assigned(command.iter().map(OsText::as_os_str), FILTER_VARIABLE);
    let file = planned.or(in_command).map(Into::into).or_else(|| std::env::var_os(FILTER_VARIABLE));
    file.filter(|file| !file.is_empty())
}

/// The experiment keeps it, since its profile cannot show what the filter took out.
fn users_filter(plan: &Pass, command: &[OsText]) -> Result<Option<String>, Error> {
    match users_filter_file(plan, command).map(Filter::read).transpose() {
        Ok(filter) => Ok(filter.map(|filter| filter.portable_text().into())),
        // The program may find it in a directory of its own.
        Err(_) if plan.exclude.is_empty() => Ok(None),
        Err(why) => Err(Error::Usage(format!("{FILTER_VARIABLE}: {why}"))),
    }
}

/// Puts Score-P's profile where perfrig's own would be, or gives the likely reason why there is none.
pub fn adopt_profile(number: usize, exit: Option<Exit>, directory: &Directory) -> Result<(), Why> {
    directory.bring_out_scorep(number).map_err(|error| Why::failed(error.to_string()))?;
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
