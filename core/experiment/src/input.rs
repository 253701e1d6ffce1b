//! The standard input that a measured program was given.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::Path;

use perfrig_sdk::OsText;
use serde::{Deserialize, Serialize};

use crate::{Durability, INPUTS_DIRECTORY, write_file};

/// In `inputs/`. No option has a dot in its name.
pub const INPUT_FILE: &str = "stdin.dat";
const LARGEST_COPY: u64 = 1 << 20;
const ENDLESS: [&str; 3] = ["/dev/zero", "/dev/random", "/dev/urandom"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Input {
    File {
        /// `None` if it has no name, as a shell's here-document.
        path: Option<OsText>,
        /// How much of it had been read before.
        offset: u64,
        size: u64,
        /// Unix time, with nine decimals.
        modified: String,
    },
    Device {
        path: OsText,
    },
    /// A pipe or a socket. What went through it is gone.
    #[serde(other)]
    Stream,
}

/// It shares its position with the program's.
fn own_input() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

impl Input {
    /// `None` for a terminal or `/dev/null`.
    pub fn of_this_process() -> Option<Self> {
        let mut file = own_input().ok()?;
        let found = file.metadata().ok()?;
        let is_same =
            |other: fs::Metadata| (other.dev(), other.ino()) == (found.dev(), found.ino());
        let path = fs::read_link("/proc/self/fd/0").ok();
        let path = path.filter(|path| path.metadata().is_ok_and(is_same));
        match found.file_type() {
            kind if kind.is_fifo() || kind.is_socket() => Some(Self::Stream),
            kind if kind.is_file() => Some(Self::File {
                path: path.map(Into::into),
                offset: file.stream_position().ok()?,
                size: found.len(),
                modified: format!("{}.{:09}", found.mtime(), found.mtime_nsec()),
            }),
            kind => path
                .filter(|path| {
                    kind.is_block_device() || ENDLESS.iter().any(|device| path == Path::new(device))
                })
                .map(|path| Self::Device { path: path.into() }),
        }
    }

    /// The file from whose start a shell's `<` gives the same.
    pub fn redirection(&self) -> Option<&Path> {
        match self {
            Self::File { path: Some(path), offset: 0, .. } | Self::Device { path } => {
                Some(path.as_path())
            }
            _ => None,
        }
    }

    /// Copies what is left of a small file into the experiment. If that fails, `reproduce.sh` reads
    /// the file itself, as it does a large one. Gives whether there is a copy.
    ///
    /// The copy is private whatever the file's mode: it may be a password, and nobody asked for it.
    pub fn keep(&self, experiment: &Path) -> bool {
        let Self::File { offset, size, .. } = self else { return false };
        let length = size.saturating_sub(*offset);
        // Files under /proc have no size.
        if length > LARGEST_COPY || *size == 0 {
            return false;
        }
        let (inputs, mut content) = (experiment.join(INPUTS_DIRECTORY), vec![0; length as usize]);
        let read = own_input().and_then(|file| file.read_exact_at(&mut content, *offset));
        read.and_then(|()| fs::create_dir_all(&inputs)).is_ok()
            && write_file(&inputs.join(INPUT_FILE), &content, 0o600, Durability::Cached).is_ok()
    }
}
