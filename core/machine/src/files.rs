use std::borrow::Cow;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Far above any file of `/proc` that is read here, the statistics of 10,000 NFS mounts included.
const MAX_SIZE: usize = 64 << 20;

/// A file that is read again and again. Opening costs more than reading, so it stays open.
#[derive(Debug)]
pub struct KernelFile {
    path: PathBuf,
    file: Option<File>,
    keep_open: bool,
    buffer: Vec<u8>,
}

impl KernelFile {
    /// Opens nothing yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), file: None, keep_open: true, buffer: Vec::new() }
    }

    /// For where there may be more files than descriptors.
    pub fn keep_open(mut self, keep_open: bool) -> Self {
        self.keep_open = keep_open;
        self
    }

    /// The file's present content. An error names the file.
    pub fn text(&mut self) -> io::Result<Cow<'_, str>> {
        match self.fill() {
            Ok(length) => {
                let bytes = &self.buffer[..length];
                // The lossy way is several times slower on text that needs none of it.
                Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from))
            }
            Err(error) => Err(self.named(error)),
        }
    }

    /// The first word, as a number.
    pub fn number(&mut self) -> io::Result<u64> {
        let number = self.text()?.split_whitespace().next().and_then(|word| word.parse().ok());
        number.ok_or_else(|| self.named(io::Error::new(io::ErrorKind::InvalidData, "not a number")))
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot read {}: {error}", self.path.display()))
    }

    fn fill(&mut self) -> io::Result<usize> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let file = File::open(&self.path)?;
                // An ordinary file, under another root, may be replaced at any time.
                self.keep_open = self.keep_open && is_generated(&file);
                file
            }
        };
        let mut length = 0;
        loop {
            if length == self.buffer.len() {
                if length >= MAX_SIZE {
                    return Err(io::Error::other("it is larger than 64 MiB"));
                }
                self.buffer.resize((2 * length).max(1024), 0);
            }
            match file.read_at(&mut self.buffer[length..], length as u64) {
                Ok(0) => break,
                Ok(count) => length += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.file = self.keep_open.then_some(file);
        Ok(length)
    }
}

fn is_generated(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|mount| {
        [libc::PROC_SUPER_MAGIC, libc::SYSFS_MAGIC].contains(&(mount.f_type as _))
    })
}

/// The trimmed content of a small file, if it can be read.
pub fn read_line(path: impl AsRef<Path>) -> Option<String> {
    Some(KernelFile::new(path.as_ref()).keep_open(false).text().ok()?.trim().to_owned())
}

/// The names and paths in a directory, ordered by name. Empty if it cannot be listed.
pub fn entries(directory: impl AsRef<Path>) -> Vec<(String, PathBuf)> {
    let listing = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        listing.map(|entry| (entry.file_name().to_string_lossy().into(), entry.path())).collect();
    entries.sort();
    entries
}

/// The file that a shell would run for this name.
pub fn find_program(name: &std::ffi::OsStr) -> Option<PathBuf> {
    let is_executable = |path: &PathBuf| {
        let mode = |file: &std::fs::Metadata| std::os::unix::fs::MetadataExt::mode(file);
        path.metadata().is_ok_and(|file| file.is_file() && mode(&file) & 0o111 != 0)
    };
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into()).filter(is_executable);
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(is_executable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_file_shows_new_content() {
        let mut io = KernelFile::new("/proc/thread-self/io");
        let before = io.text().unwrap().into_owned();
        assert!(io.file.is_some());
        assert_ne!(io.text().unwrap(), before);
    }

    #[test]
    fn a_replaced_file_is_read_anew() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("energy");
        let mut file = KernelFile::new(&path);
        assert!(file.number().unwrap_err().to_string().contains("energy"));
        for (text, expected) in [("12 J\n", Some(12)), ("13\r\n", Some(13)), ("", None)] {
            let _ = fs::remove_file(&path);
            fs::write(&path, text).unwrap();
            assert_eq!(file.number().ok(), expected);
        }
    }
}
