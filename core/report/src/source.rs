//! The text of the hot lines. It is read for the page, and kept nowhere else.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use perfrig_experiment::privacy::mask_script;
use serde::Serialize;

use crate::calls::Code;
use crate::format::shortened;

const MOST_FILES: usize = 200;
const LARGEST_FILE: u64 = 8 << 20;
/// Of text, as the page holds it.
const MOST_BYTES: usize = 400_000;
const LONGEST_LINE: usize = 200;
/// So many lines are shown before a hot one, and after it.
const AROUND: u32 = 3;

/// Why the page lacks a file's text.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Withheld {
    #[error("--no-source leaves the text out")]
    Unwanted,
    #[error("a profile alone does not tell whether the file has changed since the run")]
    UnknownStart,
    #[error("the program names the file without its directory")]
    Relative,
    #[error("the file cannot be read here: {0}")]
    Unreadable(io::ErrorKind),
    #[error("it is not an ordinary text file of up to 8 MiB")]
    NotText,
    #[error("the file has changed since the run began")]
    ChangedSinceRun,
    #[error("the file is newer than the program that was built from it")]
    ChangedSinceBuild,
    #[error("the file is private, and this page could not be made as private")]
    Private,
}

impl From<io::Error> for Withheld {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error.kind())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Quote {
    /// By their numbers.
    Lines(BTreeMap<u32, String>),
    Withheld(String),
}

fn modified(file: &Metadata) -> f64 {
    file.mtime() as f64 + 1e-9 * file.mtime_nsec() as f64
}

/// `started` is the Unix time at which the program began.
fn read(path: &Path, modules: &BTreeSet<&String>, started: f64) -> Result<String, Withheld> {
    let is_text = |file: &Metadata| file.is_file() && file.len() <= LARGEST_FILE;
    if path.is_relative() {
        return Err(Withheld::Relative);
    } else if !is_text(&fs::metadata(path)?) {
        // Even opening a device may do something.
        return Err(Withheld::NotText);
    }
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let (before, mut bytes) = (Some(file.metadata()?).filter(is_text), Vec::new());
    // The kernel's own files have a size of 0.
    (&file).take(before.ok_or(Withheld::NotText)?.len()).read_to_end(&mut bytes)?;
    let found = file.metadata()?;
    // A copy may keep an old time of modification, but not that of the last change of status.
    let changed = modified(&found).max(found.ctime() as f64 + 1e-9 * found.ctime_nsec() as f64);
    let built = modules.iter().filter_map(|module| fs::metadata(module).ok());
    if changed > started {
        Err(Withheld::ChangedSinceRun)
    } else if built.into_iter().any(|module| modified(&found) > modified(&module)) {
        Err(Withheld::ChangedSinceBuild)
    } else if bytes.is_empty() || bytes.contains(&0) {
        Err(Withheld::NotText)
    } else {
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}

/// By the file's position in `code`. `may_quote` is asked about each file that could be quoted.
pub fn quotes(
    code: &Code,
    started: &Result<f64, Withheld>,
    may_quote: &mut dyn FnMut(&Path) -> bool,
) -> BTreeMap<u32, Quote> {
    let (mut files, mut quotes, mut bytes) = (Vec::new(), BTreeMap::new(), 0);
    for hot in &code.hot_lines {
        if files.len() < MOST_FILES && !files.contains(&hot.file) {
            files.push(hot.file);
        }
    }
    for file in files {
        let path = Path::new(&code.files[file as usize]);
        let hot = || code.hot_lines.iter().filter(|hot| hot.file == file);
        let modules = hot().flat_map(|hot| &hot.modules).collect();
        if bytes > MOST_BYTES {
            break;
        }
        let text = started.clone().and_then(|started| read(path, &modules, started));
        let text = text.and_then(|text| may_quote(path).then_some(text).ok_or(Withheld::Private));
        let text = match text {
            Ok(text) => text,
            Err(why) => {
                quotes.insert(file, Quote::Withheld(why.to_string()));
                continue;
            }
        };
        let (all, mut lines) = (Vec::from_iter(text.lines()), BTreeMap::new());
        let around = |line: u32| line.saturating_sub(AROUND).max(1)..=line.saturating_add(AROUND);
        for number in hot().flat_map(|hot| around(hot.line)) {
            let Some(line) = all.get(number as usize - 1).filter(|_| bytes <= MOST_BYTES) else {
                continue;
            };
            lines.entry(number).or_insert_with(|| {
                // It is cut last, since half a secret would not be recognised.
                let line = shortened(
                    &mask_script(&shortened(line.trim_end(), 10 * LONGEST_LINE)),
                    LONGEST_LINE,
                );
                bytes += crate::script_json::json(&line).len() + 8;
                line
            });
        }
        quotes.insert(file, Quote::Lines(lines));
    }
    quotes
}
