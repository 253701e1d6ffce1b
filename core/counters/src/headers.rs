//! Hands out the headers that marked programs include.

use std::fs;
use std::path::Path;

use perfrig_experiment::{Durability, write_file};

use crate::error::{Invalid, invalid};

/// `headers` are names and texts. LIKWID's own headers, which have the same names, are not replaced.
pub fn write_headers(directory: &Path, headers: &[(&str, &str)]) -> Result<(), Invalid> {
    for path in headers.iter().map(|(name, _)| directory.join(name)) {
        if fs::read_to_string(&path).is_ok_and(|text| !text.contains("perfrig")) {
            return Err(invalid!("{} is not perfrig's; choose another directory", path.display()));
        }
    }
    let made = fs::create_dir_all(directory);
    made.map_err(|why| invalid!("cannot make {}: {why}", directory.display()))?;
    headers.iter().try_for_each(|(name, text)| {
        let written = write_file(&directory.join(name), text.as_bytes(), 0o666, Durability::Cached);
        written.map_err(|why| invalid!("{why}"))
    })
}
