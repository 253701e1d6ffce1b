//! How a program gets a library that perfrig carries, or memory that it shares with perfrig.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Deref;
use std::os::fd::AsRawFd;

use rustix::fs::{MemfdFlags, memfd_create};

/// A file in perfrig's memory. It needs no disk, and is there on every node. Keep it for as long as
/// a process of the program may open it.
pub struct MemoryFile(File);

impl MemoryFile {
    /// An empty one. `name` shows in the program's `/proc/PID/maps`, after `/memfd:`.
    pub fn new(name: &str) -> io::Result<Self> {
        Ok(Self(memfd_create(name, MemfdFlags::CLOEXEC)?.into()))
    }

    /// One that holds a library, under the name by which profiles know perfrig's own code.
    pub fn with_library(library: &[u8]) -> io::Result<Self> {
        let file = Self::new("perfrig")?;
        (&file.0).write_all(library).map(|()| file)
    }

    pub fn path(&self) -> String {
        path_of(&self.0)
    }
}

impl Deref for MemoryFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl From<File> for MemoryFile {
    /// For one that another process has handed over.
    fn from(file: File) -> Self {
        Self(file)
    }
}

/// By this path the program opens a descriptor of perfrig's without inheriting it.
pub fn path_of(descriptor: &impl AsRawFd) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), descriptor.as_raw_fd())
}
