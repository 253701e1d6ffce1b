//! Where the results go: to the caller's streams, or to a file that appears whole or not at all.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use perfrig_experiment::draft::draft_for;
use perfrig_experiment::privacy::Limit;
use perfrig_sdk::Hardware;
use tempfile::TempPath;

use crate::tables::Section;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Text,
    Csv,
    Json,
}

struct Output {
    path: PathBuf,
    file: File,
    /// `None` for a link, a pipe or a device, which is written directly.
    draft: Option<TempPath>,
    /// The bytes of the writes that have succeeded.
    length: u64,
}

impl Output {
    fn close(&mut self) -> io::Result<()> {
        // A network file system may not report a full disk or quota any sooner.
        if self.file.metadata()?.is_file() {
            self.file.sync_data()?;
        }
        self.draft.as_ref().map_or(Ok(()), |draft| std::fs::rename(draft, &self.path))
    }
}

pub struct Sink {
    pub form: Form,
    /// Whether sums and means are shown for a single column too.
    pub always_statistics: bool,
    stdout: Box<dyn Write + Send>,
    stderr: Box<dyn Write + Send>,
    output: Option<Output>,
    error: Option<String>,
}

/// What is left to say once the results are written.
pub struct Written {
    pub notes: Vec<String>,
    /// Why they are not where they were to go.
    pub error: Option<String>,
}

/// A reader that has gone has lost nothing.
fn write_to(stream: &mut dyn Write, text: &str) -> Option<io::Error> {
    stream.write_all(text.as_bytes()).err().filter(|why| why.kind() != ErrorKind::BrokenPipe)
}

impl Sink {
    pub fn new(form: Form, stdout: Box<dyn Write + Send>, stderr: Box<dyn Write + Send>) -> Self {
        Self { form, always_statistics: false, stdout, stderr, output: None, error: None }
    }

    /// Finds an unwritable file before the program runs.
    pub fn redirect(&mut self, path: &Path) -> io::Result<()> {
        let (file, draft) =
            if path.metadata().is_ok_and(|found| !found.is_file()) || path.is_symlink() {
                (File::create(path)?, None)
            } else {
                let (file, draft) = draft_for(path, Limit::NONE)?.into_parts();
                (file, Some(draft))
            };
        self.output = Some(Output { path: path.into(), file, draft, length: 0 });
        Ok(())
    }

    pub(super) fn is_file(&self) -> bool {
        self.output.is_some()
    }

    /// As text or as CSV, which begins with the `hardware`.
    pub(super) fn tables(&self, sections: &[Section], mut hardware: Option<&Hardware>) -> String {
        let show = |section: &Section| match self.form {
            Form::Csv => section.csv(hardware.take(), self.always_statistics, !self.is_file()),
            _ => section.text(self.always_statistics, if self.is_file() { "" } else { "\n" }),
        };
        sections.iter().map(show).collect()
    }

    /// A draft is about to be removed, so stderr gets what it holds.
    fn check(&mut self, action: impl FnOnce(&mut Output) -> io::Result<()>) {
        let Some(output) = self.output.as_mut().filter(|_| self.error.is_none()) else { return };
        let Err(why) = action(output) else { return };
        if output.draft.is_some() && output.file.rewind().is_ok() {
            let _ = io::copy(&mut (&output.file).take(output.length), &mut self.stderr);
        }
        self.error = Some(format!("cannot write {}: {why}", output.path.display()));
    }

    /// After a failure, all goes to stderr.
    pub(super) fn write(&mut self, text: &str) {
        self.check(|output| {
            output.file.write_all(text.as_bytes()).map(|()| output.length += text.len() as u64)
        });
        if self.error.is_none() && !self.is_file() {
            self.error = write_to(&mut self.stdout, text)
                .map(|why| format!("cannot write to stdout: {why}"));
        }
        if self.error.is_some() {
            write_to(&mut self.stderr, text);
        }
    }

    /// A timeline stays clear of the program's output.
    pub(super) fn write_timeline(&mut self, text: &str) {
        if self.is_file() {
            self.write(text);
        } else if let Some(why) = write_to(&mut self.stderr, text) {
            self.error.get_or_insert(format!("cannot write the timeline to stderr: {why}"));
        }
    }

    /// Writes the results and closes.
    pub(super) fn finish(mut self, results: &str, notes: Vec<String>) -> Written {
        self.write(results);
        self.check(Output::close);
        Written { notes, error: self.error }
    }
}
