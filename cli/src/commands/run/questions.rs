//! The questions about a job script of the user's own.

use std::io::IsTerminal;

use perfrig_batch::jobs::script::{Candidate, Choice, OwnScript};
use perfrig_settings::format::{printable, table};

use crate::output::{self, Failure, usage};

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
pub fn choose(script: &OwnScript, program: Option<&str>) -> Result<Vec<Candidate>, Failure> {
    let found = match script.choose(program)? {
        Choice::Clear(only) => return Ok(vec![only]),
        Choice::Among(found) => found,
    };
    let row =
        |command: &Candidate| vec![format!("line {}", command.lines.start()), command.shown()];
    let rows = table("  ", &Vec::from_iter(found.iter().take(MOST_SHOWN).map(row)));
    let (count, name) = (found.len(), printable(&script.path.to_string_lossy()));
    output::to_stderr(&format!("{count} commands of {name} may be the one to measure:\n{rows}"));
    while std::io::stdin().is_terminal()
        && let Some(text) = answer("Which lines? Give their numbers, or 'all': ")
    {
        let numbers = text.split([',', ' ']).filter(|word| !word.is_empty()).map(str::parse);
        match numbers.collect::<Result<Vec<usize>, _>>().map(|lines| script.on_lines(&lines)) {
            _ if text == "all" => return Ok(found),
            Ok(Ok(chosen)) if !chosen.is_empty() => return Ok(chosen),
            Ok(Err(error)) => output::error(&error.to_string()),
            _ => {}
        }
    }
    Err(usage(format!("{name}: the launch line is ambiguous; name one or more with --launch-line")))
}

pub fn confirm() -> Result<(), Failure> {
    match answer("Submit the adjusted copy? [y/N] ").as_deref() {
        Some("y" | "yes") => Ok(()),
        Some(_) => Err(Failure::new(1, "nothing was submitted")),
        None => Err(usage("nothing was submitted, since nobody answered; confirm with --yes")),
    }
}
