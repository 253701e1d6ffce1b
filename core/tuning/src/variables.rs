//! The variables that the program is going to get.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use perfrig_sdk::Progress;

pub struct Variable {
    pub value: OsString,
    /// As in `env NAME=value` or `mpirun -x NAME=value`, where it replaces what a pass sets.
    pub is_in_command: bool,
}

impl Variable {
    /// `None` if it is unset or empty.
    pub fn find(name: &str, progress: &Progress) -> Option<Self> {
        let words: Vec<&OsStr> = progress.command.iter().map(|word| word.as_os_str()).collect();
        let assigned = |pair: &[&OsStr]| {
            let value = pair[1].as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")?;
            Some(OsStr::from_bytes(value).to_owned())
        };
        let given_to_hydra = |flag: &[&OsStr]| {
            ((flag[0] == "-genv" || flag[0] == "-env") && flag[1] == name)
                .then(|| flag[2].to_owned())
        };
        let in_command = words.windows(2).rev().find_map(assigned);
        let in_command = in_command.or_else(|| words.windows(3).find_map(given_to_hydra));
        let is_in_command = in_command.is_some();
        let planned = || Some(progress.base.environment.get(name)?.as_os_str().to_owned());
        let value = in_command.or_else(planned).or_else(|| std::env::var_os(name))?;
        (!value.is_empty()).then_some(Self { value, is_in_command })
    }
}
