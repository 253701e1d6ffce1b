//! The user's editor.

use std::path::Path;
use std::process::Command;

/// Returns when the editor has ended.
pub fn edit(file: &Path) -> Result<(), String> {
    let set = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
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
            Err(format!("the editor '{editor}' failed ({why})"))
        }
    }
}
