//! Writes the page so that nobody reads source text in it who could not read the source.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use perfrig_experiment::privacy::Limit;
use perfrig_experiment::{Durability, Error, REPORT_FILE, write_file};

use crate::report::Report;

const STDOUT: &str = "/proc/self/fd/1";
const OTHERS_READ: u32 = 0o004;

impl Report {
    /// It is not synced, since the other files can give it again.
    pub fn write_page(&self, directory: &Path) -> Result<(), Error> {
        let mut mode = 0o666;
        let page = super::render(self, &mut |source| {
            mode = Limit::of([source], directory).apply(mode);
            true
        });
        write_file(&directory.join(REPORT_FILE), page.as_bytes(), mode, Durability::Cached)
    }

    /// If that is a file and the page quotes a private one, it is closed to all but its owner.
    /// Where a pipe leads is not known, so a page for one quotes nothing private.
    pub fn page_for_stdout(&self) -> String {
        let is_file = fs::metadata(STDOUT).is_ok_and(|found| found.is_file());
        let file = fs::read_link(STDOUT).ok().filter(|_| is_file);
        let directory = file.as_deref().and_then(Path::parent).map(PathBuf::from);
        let close = || {
            // Some file systems accept a mode, and do not keep it.
            fs::set_permissions(STDOUT, Permissions::from_mode(0o600)).is_ok()
                && fs::metadata(STDOUT).is_ok_and(|it| it.permissions().mode() & 0o077 == 0)
        };
        super::render(self, &mut |source| {
            let place = directory.as_deref().unwrap_or(Path::new("."));
            Limit::of([source], place).apply(OTHERS_READ) != 0 || is_file && close()
        })
    }
}
