//! The variables that the program is going to get.

use std::ffi::OsString;
use std::path::PathBuf;

use perfrig_batch::scorep::FILTER;
use perfrig_profile::Filter;
use perfrig_sdk::{Error, Instrumentation, OsText, Progress, Result};

/// What the user has set it to, in the command or before it. `None` if it is unset or empty.
pub fn variable(name: &str, progress: &Progress) -> Option<OsString> {
    let in_command = perfrig_batch::assigned(progress.command.iter().map(OsText::as_os_str), name);
    let planned = progress.base.environment.get(name).map(OsText::as_os_str);
    let value = in_command.or(planned).map(Into::into).or_else(|| std::env::var_os(name));
    value.filter(|value| !value.is_empty())
}

/// The filter that `SCOREP_FILTERING_FILE` names, and its file.
pub fn users_filter(progress: &Progress) -> Result<Option<(PathBuf, Filter)>> {
    let Some(file) = variable(FILTER, progress).map(PathBuf::from) else { return Ok(None) };
    match Filter::read(&file) {
        Ok(filter) => Ok(Some((file, filter))),
        // A script's program may find it in a directory of its own.
        Err(_) if progress.instrumentation == Instrumentation::None && !file.exists() => Ok(None),
        Err(why) => Err(Error::invalid(format!("{FILTER}: {why}"))),
    }
}
