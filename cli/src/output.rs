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

/// Why a command ends with a status other than 0.
pub struct Failure {
    pub message: String,
    pub status: u8,
}

impl From<perfrig_host::Error> for Failure {
    fn from(error: perfrig_host::Error) -> Self {
        let status = if matches!(error, perfrig_host::Error::Usage(_)) { 2 } else { 1 };
        Self { message: error.to_string(), status }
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
    let text = match format {
        Format::Text => Ok(text.to_string()),
        Format::Json => serde_json::to_string_pretty(json).map(|json| json + "\n"),
    };
    let write = |text: String| io::stdout().write_all(text.as_bytes());
    match text.map_err(io::Error::from).and_then(write) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure { message: format!("cannot write to stdout: {error}"), status: 1 })
        }
        _ => Ok(()),
    }
}

/// In one write, so that it stays whole beside the program's own output.
pub fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn warning(text: &str) {
    to_stderr(&format!("perfrig: warning: {}\n", printable(text)));
}

pub fn error(text: &str) {
    to_stderr(&format!("perfrig: {}\n", printable(text)));
}
