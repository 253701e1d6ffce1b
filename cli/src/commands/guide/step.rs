//! Shows a command line, and runs it.

use std::process::{Command, Stdio};

use dialoguer::console::style;
use perfrig_batch::jobs::script::{expand_command, quote_all};
use perfrig_settings::format::printable;

use crate::output;

pub fn show(line: &str) {
    let line = style(format!("$ {}", printable(line))).cyan().for_stderr();
    output::to_stderr(&format!("{line}\n"));
}

pub fn line_of(words: &[impl AsRef<str>]) -> String {
    quote_all(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}

/// This very perfrig, whichever `PATH` has.
pub fn unshown(words: &[impl AsRef<str>]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap_or("perfrig".into()));
    command.args(words.iter().map(AsRef::as_ref));
    command
}

pub fn shown(words: &[impl AsRef<str>]) -> Command {
    show(&format!("perfrig {}", line_of(words)));
    unshown(words)
}

pub fn succeeds(mut command: Command) -> bool {
    command
        .status()
        .inspect_err(|why| output::error(&why.to_string()))
        .is_ok_and(|status| status.success())
}

pub fn perfrig(words: &[impl AsRef<str>]) -> bool {
    succeeds(shown(words))
}

/// Its stdout, if it succeeds.
pub fn result(mut command: Command) -> Option<String> {
    let output = command.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
}

/// In the line, `perfrig` is this one unless `PATH` has another.
pub fn shell(line: &str) -> bool {
    show(line);
    let mut command = Command::new("sh");
    let mut path: Vec<_> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    path.extend(std::env::current_exe().ok().and_then(|own| Some(own.parent()?.into())));
    command.args(["-c", line]).envs(std::env::join_paths(path).map(|path| ("PATH", path)));
    succeeds(command)
}

pub fn edit(file: &str) {
    show(&format!("$EDITOR {}", line_of(&[file])));
    if let Err(why) = perfrig_settings::edit(file.as_ref()) {
        output::error(&format!("{why}; set EDITOR"));
    }
}

pub fn words_of(line: &str) -> Result<Vec<String>, &'static str> {
    const SHAPE: &str = "give one command, with its quotes closed; for a pipe or a redirection, \
        write sh -c '...', and for a variable, env NAME=VALUE ...";
    expand_command(line).ok_or(SHAPE)
}
