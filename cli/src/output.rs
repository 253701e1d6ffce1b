//! Everything that perfrig prints. Unlike `println!`, nothing here panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use perfrig_settings::format::printable;
pub use perfrig_settings::format::table;
use serde::Serialize;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

impl Format {
    pub fn show(self, json: &impl Serialize, text: &impl Display) -> String {
        match self {
            Self::Text => text.to_string(),
            // Only a map whose keys are neither text nor numbers could fail.
            Self::Json => serde_json::to_string_pretty(json).unwrap_or_default() + "\n",
        }
    }
}

/// For results that also have a page.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Form {
    #[default]
    Text,
    Json,
    Html,
}

impl Form {
    pub fn print(
        self,
        json: &impl Serialize,
        text: impl FnOnce() -> String,
        page: impl FnOnce() -> String,
    ) -> Result<(), Failure> {
        match self {
            Self::Text => result(Format::Text, json, &text()),
            Self::Json => result(Format::Json, json, &""),
            Self::Html => result(Format::Text, json, &page()),
        }
    }
}

/// Why a command ends with a status other than 0.
pub struct Failure {
    pub message: String,
    pub status: u8,
}

impl Failure {
    pub fn new(status: u8, message: impl ToString) -> Self {
        Self { message: message.to_string(), status }
    }
}

pub fn usage(message: impl ToString) -> Failure {
    Failure::new(2, message)
}

/// For a command that otherwise ends with the status of a program.
pub fn failure(error: impl Into<perfrig_host::Error>) -> Failure {
    let error = error.into();
    Failure::new(error.exit_status(), error)
}

impl From<perfrig_host::Error> for Failure {
    fn from(error: perfrig_host::Error) -> Self {
        Self::new(if matches!(error, perfrig_host::Error::Usage(_)) { 2 } else { 1 }, error)
    }
}

impl From<perfrig_profile::Error> for Failure {
    fn from(error: perfrig_profile::Error) -> Self {
        Self::new(1, error)
    }
}

impl From<perfrig_journal::Error> for Failure {
    fn from(error: perfrig_journal::Error) -> Self {
        perfrig_host::Error::from(error).into()
    }
}

/// Shows why a command failed, if it did. After Ctrl-C, this process dies of it.
pub fn end(result: Result<u8, Failure>) -> ExitCode {
    let status = result.unwrap_or_else(|failure| {
        error(&failure.message);
        failure.status
    });
    // The shell sees only a status, so it cannot say this.
    if let Some(notice) = perfrig_process::shell_notice(status) {
        error(&format!("the program ended: {notice}"));
    }
    let _ = io::stdout().flush();
    ExitCode::from(perfrig_process::end_with(status))
}

/// Prints a command's result on stdout.
pub fn result(format: Format, json: &impl Serialize, text: &impl Display) -> Result<(), Failure> {
    match io::stdout().write_all(format.show(json, text).as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(1, format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// In one write, so that it stays whole beside the program's own output.
pub fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Shows lines that may hold users' text.
pub fn say(text: &str) {
    let lines = text.split('\n').map(|line| printable(&line.replace('\t', "    ")) + "\n");
    to_stderr(&lines.collect::<String>());
}

pub fn warn_all(warnings: &[String]) {
    warnings.iter().for_each(|text| warning(text));
}

pub fn warning(text: &str) {
    to_stderr(&format!("perfrig: warning: {}\n", printable(text)));
}

pub fn error(text: &str) {
    to_stderr(&format!("perfrig: {}\n", printable(text)));
}
