//! The kinds of question.

use std::fmt::Display;

use dialoguer::console::{Term, style};
use dialoguer::{Input, Select};
use perfrig_settings::format::printable;

pub use crate::output::say;
use crate::output::{self, Failure};

/// Why the guide ends.
pub enum Stop {
    Left,
    Interrupted,
    Failed(Failure),
}

pub type Answer<T> = Result<T, Stop>;

impl<E: Into<Failure>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

fn stop(dialoguer::Error::IO(error): dialoguer::Error) -> Stop {
    let _ = Term::stderr().show_cursor();
    say("");
    match error.kind() {
        std::io::ErrorKind::Interrupted => Stop::Interrupted,
        _ => Stop::Failed(Failure::new(1, format!("cannot use the terminal: {error}"))),
    }
}

pub fn heading(text: &str) {
    output::to_stderr(&format!("\n{}\n", style(text).bold().for_stderr()));
}

/// The first choice is the suggested one.
pub fn choose<T>(question: &str, mut choices: Vec<(impl Display, T)>) -> Answer<T> {
    // dialoguer miscounts the lines of a choice that wraps.
    let width = usize::from(Term::stderr().size().1).saturating_sub(3).max(20);
    let label = |choice: &dyn Display| {
        printable(&choice.to_string()).chars().take(width).collect::<String>()
    };
    let labels: Vec<_> = choices.iter().map(|(text, _)| label(text)).collect();
    let chosen = Select::new().with_prompt(question).items(&labels).default(0).interact();
    Ok(choices.swap_remove(chosen.map_err(stop)?).1)
}

fn until_valid<T, E: Display>(
    question: &str,
    suggestion: &str,
    start: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Answer<T> {
    let mut text = start.to_owned();
    loop {
        let mut input =
            Input::<String>::new().with_prompt(question).allow_empty(true).report(false);
        let mut length = question.len() + ": ".len();
        if suggestion.is_empty() {
            input = input.with_initial_text(&text);
        } else {
            input = input.default(suggestion.into());
            length += suggestion.chars().count() + " []".len();
        }
        text = input.interact_text().map_err(stop)?;
        // dialoguer erases only the last row of a line that wraps.
        length += if text == suggestion { 0 } else { text.chars().count() };
        let terminal = Term::stderr();
        let _ = terminal.clear_last_lines((length - 1) / usize::from(terminal.size().1).max(1));
        let _ = terminal.clear_to_end_of_screen();
        say(&format!("{question}: {text}"));
        match parse(text.trim()) {
            Ok(value) => return Ok(value),
            Err(why) => say(&format!("  {why}")),
        }
    }
}

/// Enter alone takes the suggestion.
pub fn value<T, E: Display>(
    question: &str,
    suggestion: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Answer<T> {
    until_valid(question, suggestion, "", parse)
}

/// The text is there to be edited.
pub fn line<T, E: Display>(
    question: &str,
    start: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Answer<T> {
    until_valid(question, "", start, parse)
}

/// As a shell would take it, `~/` is the home directory.
fn path(text: &str) -> String {
    let home = std::env::var("HOME").ok().zip(text.strip_prefix("~/"));
    match home {
        Some((home, rest)) => format!("{home}/{rest}"),
        None if text.starts_with('-') => format!("./{text}"),
        None => text.into(),
    }
}

pub fn new_name(question: &str, suggestion: &str) -> Answer<String> {
    let suggestion = perfrig_batch::jobs::results::unused(suggestion.as_ref());
    value(question, &suggestion.to_string_lossy(), |text| match path(text) {
        name if name.is_empty() => Err("give a name".into()),
        name if std::fs::symlink_metadata(&name).is_ok() => {
            Err(format!("{name} exists; give a new name"))
        }
        name => Ok(name),
    })
}

/// `None` if the answer is empty.
pub fn existing_name(question: &str) -> Answer<Option<String>> {
    value(&format!("{question} (empty to go back)"), "", |text| match path(text) {
        name if name.is_empty() => Ok(None),
        name if std::fs::exists(&name).unwrap_or(false) => Ok(Some(name)),
        name => Err(format!("there is no {name}")),
    })
}
