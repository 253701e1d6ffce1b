//! Where the results go: to the terminal, or to a file that appears whole or not at all.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use perfrig_batch::RankInJob;
use perfrig_experiment::privacy::{Limit, take_over};
use tempfile::TempPath;

use super::Args;
use crate::output::{self, Failure, Format};
use crate::placement::{failed, usage};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Text,
    Csv,
    Json,
}

struct Output {
    path: PathBuf,
    file: File,
    /// `None` for a pipe or a device, which is written directly.
    draft: Option<TempPath>,
    /// The bytes of the writes that have succeeded.
    length: u64,
}

impl Output {
    fn explain(&self, why: &io::Error) -> String {
        format!("cannot write {}: {why}", self.path.display())
    }

    /// A draft is about to be removed, so stderr gets what it holds.
    fn rescue(&mut self) {
        if self.draft.is_some() && self.file.rewind().is_ok() {
            let _ = io::copy(&mut (&self.file).take(self.length), &mut io::stderr());
        }
    }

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
    output: Option<Output>,
    error: Option<String>,
}

/// Outside a job, `%j` and `%r` are `X`, as in LIKWID.
fn fill_in(pattern: &str) -> Result<String, Failure> {
    let job =
        ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"].iter().find_map(|it| std::env::var(it).ok());
    let (mut name, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        let value = match (character == '%').then(|| characters.next()) {
            None => Some(character.into()),
            Some(Some('%')) => Some("%".into()),
            Some(Some('h')) => perfrig_machine::read_line("/proc/sys/kernel/hostname"),
            Some(Some('p')) => Some(std::process::id().to_string()),
            Some(Some('j')) => job.clone(),
            Some(Some('r')) => RankInJob::from_environment().map(|it| it.rank.to_string()),
            Some(_) => return Err(usage("-o: after % write h, p, j, r or %")),
        };
        name += value.as_deref().unwrap_or("X");
    }
    Ok(name)
}

fn create(path: &Path) -> io::Result<Output> {
    if path.metadata().is_ok_and(|it| !it.is_file()) || path.is_symlink() {
        let file = OpenOptions::new().write(true).create(true).truncate(true).open(path)?;
        return Ok(Output { path: path.into(), file, draft: None, length: 0 });
    }
    let directory = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    // The error of a draft would name a file that the user has never heard of.
    directory.metadata()?;
    let mut builder = tempfile::Builder::new();
    let old = path.metadata().ok();
    let mode = if old.is_some() { 0o600 } else { 0o666 };
    builder.prefix(".perfrig").permissions(Permissions::from_mode(mode));
    let (file, draft) = builder.tempfile_in(directory).map_err(|it| it.kind())?.into_parts();
    old.iter().for_each(|old| take_over(&file, path, old, Limit::NONE));
    Ok(Output { path: path.into(), file, draft: Some(draft), length: 0 })
}

impl Sink {
    /// Finds an unwritable file before the program runs.
    pub fn open(args: &Args) -> Result<Self, Failure> {
        let path = args.output.as_deref().map(fill_in).transpose()?.map(PathBuf::from);
        let extension =
            path.as_ref().and_then(|it| it.extension()).map(|it| it.to_ascii_lowercase());
        let form = match (extension.as_ref().and_then(|it| it.to_str()), args.format) {
            (Some("xml"), _) => {
                return Err(usage("-o: perfrig writes .txt, .csv and .json, not XML"));
            }
            (Some("json"), _) | (_, Format::Json) => Form::Json,
            (Some("csv"), _) => Form::Csv,
            _ if args.csv => Form::Csv,
            _ => Form::Text,
        };
        let create = |path: PathBuf| {
            let shown = path.display();
            create(&path).map_err(|why| {
                failed(format!("-o: cannot write {shown}: {why}; choose another file"))
            })
        };
        Ok(Self { form, output: path.map(create).transpose()?, error: None })
    }

    pub fn is_file(&self) -> bool {
        self.output.is_some()
    }

    /// After a failure, all goes to stderr.
    pub fn write(&mut self, text: &str) {
        if self.error.is_none() {
            self.error = match &mut self.output {
                Some(output) => match output.file.write_all(text.as_bytes()) {
                    Ok(()) => return output.length += text.len() as u64,
                    Err(why) => {
                        output.rescue();
                        Some(output.explain(&why))
                    }
                },
                None => output::result(Format::Text, &(), &text).err().map(|why| why.message),
            };
        }
        if self.error.is_some() {
            output::to_stderr(text);
        }
    }

    /// A timeline stays clear of the program's output.
    pub fn write_timeline(&mut self, text: &str) {
        if self.is_file() {
            self.write(text);
        } else if let Err(why) = io::stderr().write_all(text.as_bytes())
            && why.kind() != io::ErrorKind::BrokenPipe
        {
            self.error.get_or_insert(format!("cannot write the timeline to stderr: {why}"));
        }
    }

    /// Writes the results and closes.
    pub fn finish(mut self, results: &str) -> Result<(), String> {
        self.write(results);
        if let (None, Some(output)) = (&self.error, &mut self.output)
            && let Err(why) = output.close()
        {
            output.rescue();
            return Err(output.explain(&why));
        }
        self.error.map_or(Ok(()), Err)
    }
}
