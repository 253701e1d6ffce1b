//! The questions about a job script of the user's own.

use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::path::Path;

use perfrig_batch::jobs::script::{Candidate, Choice, OwnScript};
use perfrig_experiment::privacy::mask_command;
use perfrig_settings::format::printable;

use super::Queue;
use crate::output::{self, Failure};

const MOST_SHOWN: usize = 30;

/// `None` at the end of the input.
fn answer(question: &str) -> Option<String> {
    output::to_stderr(question);
    let mut line = String::new();
    let length = std::io::stdin().read_line(&mut line).unwrap_or(0);
    if length == 0 || !std::io::stdin().is_terminal() {
        output::to_stderr("\n");
    }
    (length > 0).then(|| line.trim().to_ascii_lowercase())
}

/// The commands to measure; at least one.
pub fn choose(
    script: &OwnScript,
    (queue, path): (&Queue, &Path),
    program: Option<&str>,
) -> Result<Vec<Candidate>, Failure> {
    let on_lines = |lines: &[usize]| {
        lines
            .iter()
            .map(|it| script.on_line(*it))
            .collect::<Result<Vec<_>, _>>()
            .map(|it| it.concat())
    };
    if !queue.launch_line.is_empty() {
        return Ok(on_lines(&queue.launch_line)?);
    }
    let found = match script.choose(program)? {
        Choice::Clear(only) => return Ok(vec![only]),
        Choice::Among(found) => found,
    };
    let row = |it: &Candidate| {
        let words: Vec<OsString> = mask_command(it.words.iter().map(OsStr::new));
        let command = words.join(OsStr::new(" "));
        vec![format!("line {}", it.lines.start()), command.to_string_lossy().into()]
    };
    let rows: Vec<_> = found.iter().take(MOST_SHOWN).map(row).collect();
    let name = printable(&path.to_string_lossy());
    let table = output::table("  ", &rows);
    output::to_stderr(&format!(
        "{} commands of {name} may be the one to measure:\n{table}",
        found.len()
    ));
    while std::io::stdin().is_terminal()
        && let Some(text) = answer("Which lines? Give their numbers, or 'all': ")
    {
        let numbers = text.split([',', ' ']).filter(|it| !it.is_empty()).map(str::parse);
        match numbers.collect::<Result<Vec<usize>, _>>().map(|lines| on_lines(&lines)) {
            _ if text == "all" => return Ok(found),
            Ok(Ok(chosen)) if !chosen.is_empty() => return Ok(chosen),
            Ok(Err(error)) => output::error(&error.to_string()),
            _ => {}
        }
    }
    let message =
        format!("{name}: the launch line is ambiguous; name one or more with --launch-line");
    Err(Failure { message, status: 2 })
}

pub fn show(diff: &str) {
    let lines = diff.lines().map(|line| printable(&line.replace('\t', "    ")) + "\n");
    output::to_stderr(&lines.collect::<String>());
}

pub fn confirm() -> Result<(), Failure> {
    let (message, status) = match answer("Submit the adjusted copy? [y/N] ").as_deref() {
        Some("y" | "yes") => return Ok(()),
        Some(_) => ("nothing was submitted", 1),
        None => ("nothing was submitted, since nobody answered; confirm with --yes", 2),
    };
    Err(Failure { message: message.into(), status })
}
