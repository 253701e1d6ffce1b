//! Job scripts: new ones from a template, and adjusted copies of the user's own.

mod candidate;
mod own;
mod resources;
mod template;
mod tracking;

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

pub use self::candidate::Candidate;
pub use self::own::{Choice, OwnScript};
pub use self::resources::{Resources, parse_name, parse_option, parse_time};
pub use self::template::Template;
pub use self::tracking::Tracking;
use crate::jobs::Error;
use crate::shell;

/// As one word of a shell command.
pub fn quote(word: impl AsRef<OsStr>) -> Result<String, Error> {
    let word = word.as_ref();
    String::from_utf8(perfrig_settings::format::shell_word(word)).map_err(|_| {
        Error::Invalid(format!("{word:?} is not UTF-8, as a job script must be; use another name"))
    })
}

pub fn quote_all(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String, Error> {
    Ok(words.into_iter().map(quote).collect::<Result<Vec<_>, _>>()?.join(" "))
}

/// The words that a shell makes of a line, with `~`, variables and patterns expanded. `None` unless
/// it is one command, without pipes, redirections or assignments.
pub fn expand_command(line: &str) -> Option<Vec<String>> {
    let outline = shell::outline(line).ok()?;
    (!outline.has_operators && outline.commands.len() == 1).then_some(())?;
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("printf '%s\\0' {line}")]).stdin(Stdio::inherit());
    let output = shell.stderr(Stdio::inherit()).output().ok().filter(|ran| ran.status.success())?;
    let text = String::from_utf8_lossy(&output.stdout);
    let words: Vec<String> = text.split_terminator('\0').map(Into::into).collect();
    words.first().is_some_and(|first| !first.is_empty() && !first.contains('=')).then_some(words)
}

/// Without a BOM or DOS line ends, which sbatch refuses. A CR within a line is the script's own.
fn read(path: &Path) -> Result<String, Error> {
    let text = perfrig_settings::read_with_own_line_ends(path).map_err(Error::Invalid)?;
    Ok(if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") })
}

/// Where sbatch stops reading `#SBATCH` lines: at the first command.
fn header_end(script: &str) -> usize {
    let is_comment = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
    script.split_inclusive('\n').take_while(is_comment).map(str::len).sum()
}

/// The end of the last `#SBATCH` line that counts, or else of the first line.
fn directives_end(script: &str) -> usize {
    let header = &script[..header_end(script)];
    let last = header.rfind("\n#SBATCH").map_or(0, |at| at + 1);
    header[last..].find('\n').map_or(header.len(), |length| last + length + 1)
}

/// The lines that perfrig adds are for a Bourne shell.
fn check_interpreter(script: &str, path: &Path) -> Result<(), Error> {
    let (first, path) = (script.lines().next().unwrap_or_default(), path.display());
    let Some(words) = first.strip_prefix("#!") else {
        return Err(Error::Invalid(format!(
            "{path}, line 1: sbatch needs an interpreter there; start with #!/bin/bash"
        )));
    };
    let is_shell = |word: &str| {
        ["sh", "bash", "dash", "ksh", "zsh"].contains(&word.rsplit('/').next().unwrap_or_default())
    };
    words.split_whitespace().any(is_shell).then_some(()).ok_or_else(|| {
        Error::Invalid(format!(
            "{path}, line 1: perfrig adjusts scripts for sh, bash, ksh and zsh only; \
             put 'perfrig run --' before the launch line yourself, and use sbatch"
        ))
    })
}
