//! The variables that the program is going to get.

use std::ffi::OsString;

use perfrig_sdk::{OsText, Progress};

/// What the user has set it to, in the command or before it. `None` if it is unset or empty.
pub fn variable(name: &str, progress: &Progress) -> Option<OsString> {
    let in_command = perfrig_batch::assigned(progress.command.iter().map(OsText::as_os_str), name);
    let planned = progress.base.environment.get(name).map(OsText::as_os_str);
    let value = in_command.or(planned).map(Into::into).or_else(|| std::env::var_os(name));
    value.filter(|value| !value.is_empty())
}
