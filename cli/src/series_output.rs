//! What `series` and `sh5util` share: messages, the progress bar, outputs and statuses.

use std::cell::{Cell, OnceCell};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use perfrig_series::{Error, Observer, Output};
use perfrig_settings::format::printable;

use crate::output::{self, Failure};

/// Short work gets no bar.
const BAR_DELAY: Duration = Duration::from_millis(500);

pub struct Console {
    program: &'static str,
    start: Instant,
    wants_bar: Cell<bool>,
    bar: OnceCell<ProgressBar>,
    any_skipped: Cell<bool>,
}

impl Console {
    pub fn new(program: &'static str) -> Self {
        let (wants_bar, any_skipped) = (io::stderr().is_terminal().into(), false.into());
        Self { program, start: Instant::now(), wants_bar, bar: OnceCell::new(), any_skipped }
    }

    /// `None` and `-` mean stdout.
    pub fn output(&self, path: Option<&Path>, inputs: &[PathBuf]) -> Result<Output, Error> {
        match path.filter(|path| *path != Path::new("-")) {
            Some(path) => Output::file(path, inputs),
            None => {
                // Lines that reach the terminal, also through a pipe, would tear the bar.
                let is_file = std::fs::metadata("/dev/stdout").is_ok_and(|found| found.is_file());
                if !is_file {
                    self.end_progress();
                }
                Ok(Output::stream("to stdout", io::stdout()))
            }
        }
    }

    pub fn end_progress(&self) {
        self.wants_bar.set(false);
        self.bar.get().map(ProgressBar::finish_and_clear);
    }

    /// Writes a result that is ready.
    pub fn print(&self, text: &str, path: Option<&Path>, inputs: &[PathBuf]) -> Result<(), Error> {
        self.end_progress();
        let mut output = self.output(path, inputs)?;
        output.write(text.as_bytes())?;
        output.finish()
    }

    /// 1 if anything was skipped.
    pub fn status(&self, result: Result<(), Error>) -> Result<u8, Failure> {
        self.end_progress();
        match result {
            Err(Error::Write { source, .. }) if source.kind() == io::ErrorKind::BrokenPipe => {}
            Err(Error::Usage(message)) => return Err(output::usage(message)),
            Err(error) => return Err(Failure::new(1, error)),
            Ok(()) => {}
        }
        Ok(self.any_skipped.get().into())
    }
}

impl Observer for Console {
    fn note(&self, text: &str) {
        let say = || output::to_stderr(&format!("{}: {}\n", self.program, printable(text)));
        self.bar.get().map_or_else(say, |bar| bar.suspend(say));
    }

    fn skipped(&self, text: &str) {
        self.any_skipped.set(true);
        self.note(text);
    }

    fn progress(&self, done: u64, total: u64) {
        if self.wants_bar.get() && self.start.elapsed() >= BAR_DELAY {
            let bar = self.bar.get_or_init(|| {
                let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%");
                ProgressBar::new(total).with_style(style.unwrap_or(ProgressStyle::default_bar()))
            });
            if bar.length() != Some(total) {
                bar.set_length(total);
            }
            bar.set_position(done);
        }
    }
}
