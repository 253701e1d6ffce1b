//! The lines by which a script notes its start and its end. A script may wait in the queue while
//! perfrig is upgraded, so every later release must understand them.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use super::quote_all;
use crate::jobs::Error;
use crate::shell;

pub const FUNCTION: &str = "perfrig_note";

#[derive(Clone, Debug, PartialEq)]
pub struct Tracking {
    pub list: PathBuf,
    /// Tells the script's jobs from others that get the same id.
    pub key: String,
    pub strategy: String,
    pub directory: PathBuf,
}

impl Tracking {
    /// The paths must be absolute.
    pub fn new(list: PathBuf, strategy: String, directory: PathBuf) -> Self {
        let key = format!("{:08x}", RandomState::new().hash_one(&directory) as u32);
        Self { list, key, strategy, directory }
    }

    /// The function hands its status on, for a trap of the script's own. With the trap on TERM the
    /// shell waits for perfrig, which Slurm would otherwise kill before it has written the results.
    pub fn lines(&self, perfrig: &Path) -> Result<String, Error> {
        let Self { list, key, strategy, directory } = self;
        let words = ["jobs", "note", key, strategy].map(Path::new);
        let note = quote_all([&[perfrig], &words[..], &[list, directory]].concat())?;
        Ok(format!(
            "# For 'perfrig jobs': notes how the job ends, which Slurm soon forgets.\n\
             {FUNCTION}() {{ {note} \"$1\" || :; return \"${{1:-0}}\"; }}\n\
             {FUNCTION} ''\n\
             trap '{FUNCTION} $? && :' EXIT\n\
             trap 'exit 143' TERM\n"
        ))
    }

    /// From a script that perfrig has written.
    pub fn read(script: &Path) -> Result<Self, Error> {
        Self::find(&super::read(script)?).ok_or_else(|| {
            Error::Invalid(format!(
                "{0} lacks the line '{FUNCTION}() ...' that perfrig writes; \
                 for a script of your own use 'perfrig run --own-script {0}'",
                script.display()
            ))
        })
    }

    pub(super) fn find(script: &str) -> Option<Self> {
        let start = script.find(&format!("\n{FUNCTION}() "))?;
        let rest = &script[start..start + script[start..].find("\"$1\" || :; return")?];
        let command = shell::outline(rest).ok()?.commands.into_iter().next()?;
        let words = shlex::split(&rest[command.words.first()?.start..command.end])?;
        let [_, _, _, key, strategy, list, directory] = <[String; 7]>::try_from(words).ok()?;
        Some(Self { list: list.into(), key, strategy, directory: directory.into() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_script_says_what_it_was_made_with(path in r#"/([a é'"$\\\n;#`]|"\$1"){0,8}"#) {
            let tracking = Tracking::new(path.clone().into(), "s".into(), path.clone().into());
            let script = format!("#!/bin/sh\n{}", tracking.lines(path.as_ref()).unwrap());
            prop_assert_eq!(Tracking::find(&script), Some(tracking));
        }
    }
}
