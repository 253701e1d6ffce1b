//! Lets the user edit a filter. The file stays, whatever becomes of the measurement.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use perfrig_experiment::privacy::Limit;
use perfrig_sdk::{Error, Result};

/// Without a name, it is named after the program. `origins` are what `text` was made from.
pub fn create(
    name: Option<PathBuf>,
    program: &Path,
    text: &str,
    origins: &[PathBuf],
) -> Result<PathBuf> {
    let program = program.file_name().unwrap_or_default().to_string_lossy();
    let mut number = 1;
    loop {
        let suffix = if number == 1 { String::new() } else { format!("_{number}") };
        let path = name.clone().unwrap_or_else(|| format!("{program}{suffix}.filter").into());
        let mode = Limit::of(origins, path.parent().unwrap_or(&path)).apply(0o666);
        match File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
        {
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
    let remedy = format!("set EDITOR, or edit {} yourself and give it to --filter", file.display());
    perfrig_settings::edit(file).map_err(|why| Error::unavailable(why, remedy))
}
