//! Where results go. A file appears whole, by rename, or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use perfrig_experiment::draft::{SUFFIX, directory_of, draft_for, hidden_prefix};
use perfrig_experiment::privacy::Limit;
use rustix::fs::{FlockOperation, flock};
use tempfile::NamedTempFile;

use crate::Error;

/// A file that is to replace `path`, with its owner and permissions, and no more open than any of
/// `inputs`. It is removed when dropped.
pub(crate) fn draft(path: &Path, inputs: &[PathBuf]) -> io::Result<NamedTempFile> {
    let limit = Limit::of(inputs, directory_of(path));
    let draft = draft_for(path, limit)?;
    if limit.apply(0o004) == 0 && !path.exists() {
        // What root makes of one user's private files, as in an epilog, must stay open to that user.
        let mut owners = inputs.iter().filter_map(|input| Some(input.metadata().ok()?.uid()));
        let owner = owners.next().filter(|first| owners.all(|owner| owner == *first));
        let _ = fchown(draft.as_file(), owner, None);
    }
    Ok(draft)
}

/// Those that a killed perfrig left. One that is in use is locked, or its merge holds a lock.
pub(crate) fn remove_stale_drafts(path: &Path) {
    let prefix = hidden_prefix(path);
    for entry in fs::read_dir(directory_of(path)).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let random =
            name.to_str().and_then(|name| name.strip_prefix(&prefix)?.strip_suffix(SUFFIX));
        let is_free = |file| flock(file, FlockOperation::NonBlockingLockShared).is_ok();
        if random.is_some_and(|part| part.len() == 6 && !part.contains('.'))
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && File::open(entry.path()).is_ok_and(is_free)
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

pub(crate) fn same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

enum Sink {
    Stream(Box<dyn Write>),
    Draft(NamedTempFile),
}

/// A result that is text.
pub struct Output {
    path: PathBuf,
    sink: Sink,
}

impl Output {
    /// Takes the caller's stream, which errors call `name`.
    pub fn stream(name: &str, stream: impl Write + 'static) -> Self {
        Self { path: name.into(), sink: Sink::Stream(Box::new(stream)) }
    }

    /// Refuses to replace an input or a profile. A pipe or a device is written to, never replaced.
    pub fn file(path: &Path, inputs: &[PathBuf]) -> Result<Self, Error> {
        let failed = |source| Error::write(path, source);
        let is_profile = || {
            let mut start = [0; 8];
            let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
            read.is_ok() && start == *crate::file::SIGNATURE
        };
        if path.is_file() && (is_profile() || inputs.iter().any(|input| same_file(input, path))) {
            let path = path.display();
            return Err(Error::Usage(format!(
                "{path} is an input or a profile, and would be lost; name another output"
            )));
        }
        let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
            .iter()
            .any(|start| path.starts_with(start));
        if is_descriptor || (path.exists() && !path.is_file()) {
            let file = OpenOptions::new().append(true).open(path).map_err(failed)?;
            return Ok(Self { path: path.into(), sink: Sink::Stream(Box::new(file)) });
        }
        let path =
            if path.is_symlink() { fs::canonicalize(path).map_err(failed)? } else { path.into() };
        remove_stale_drafts(&path);
        let draft = draft(&path, inputs).map_err(failed)?;
        let _ = flock(draft.as_file(), FlockOperation::NonBlockingLockExclusive);
        Ok(Self { sink: Sink::Draft(draft), path })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        match &mut self.sink {
            Sink::Stream(stream) => stream.write_all(bytes),
            Sink::Draft(draft) => draft.as_file().write_all(bytes),
        }
        .map_err(|source| Error::write(&self.path, source))
    }

    pub fn finish(self) -> Result<(), Error> {
        match self.sink {
            Sink::Stream(mut stream) => stream.flush(),
            // A network file system may report a full disk only now.
            Sink::Draft(draft) => draft
                .as_file()
                .sync_data()
                .and_then(|()| Ok(draft.persist(&self.path).map(drop)?)),
        }
        .map_err(|source| Error::write(&self.path, source))
    }
}
