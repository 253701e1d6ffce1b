//! Lets the user edit a filter. The file stays, whatever becomes of the measurement.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use perfrig_sdk::{Error, Result};

/// Without a name, it is named after the program.
pub fn create(name: Option<PathBuf>, program: &Path, text: &str) -> Result<PathBuf> {
    let program = program.file_name().unwrap_or_default().to_string_lossy();
    let mut number = 1;
    loop {
        let suffix = if number == 1 { String::new() } else { format!("_{number}") };
        let path = name.clone().unwrap_or_else(|| format!("{program}{suffix}.filter").into());
        match File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && name.is_none() => number += 1,
            Err(error) => {
                return Err(Error::invalid(format!(
                    "cannot write {}: {error}; name another file with --filter",
                    path.display()
                )));
            }
            Ok(()) => return Ok(path),
        }
    }
}

pub fn open(file: &Path) -> Result<()> {
    let set = |name| std::env::var(name).ok().filter(|it| !it.trim().is_empty());
    let editor = set("EDITOR").or_else(|| set("VISUAL")).unwrap_or("vi".into());
    // The variable may hold options, and the file's name must not pass for one.
    let status = Command::new("sh")
        .arg("-c")
        .arg(format!("{editor} \"$1\""))
        .arg("sh")
        .arg(Path::new(".").join(file))
        .status();
    match status {
        Ok(status) if status.success() => Ok(()),
        failed => {
            let why = failed.map_or_else(|error| error.to_string(), |status| status.to_string());
            let remedy =
                format!("set EDITOR, or edit {} yourself and give it to --filter", file.display());
            Err(Error::unavailable(format!("the editor '{editor}' failed ({why})"), remedy))
        }
    }
}
