//! Opens a file in the user's editor.

use std::path::Path;

use crate::output::Failure;

pub fn open(file: &Path) -> Result<(), Failure> {
    perfrig_settings::edit(file)
        .map_err(|why| Failure { message: format!("{why}; set EDITOR"), status: 1 })
}
