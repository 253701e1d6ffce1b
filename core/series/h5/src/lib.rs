//! The part of the HDF5 format that Slurm's profiles use, without libhdf5: superblock 0, version-1
//! object headers and B-trees, symbol-table groups, and tables of 8-byte numbers in chunks that
//! are deflated at level 0. A sound file that has anything else is [`Error::Unusual`].
#![forbid(unsafe_code)]

mod btree;
mod bytes;
mod chunks;
mod header;
mod messages;
mod reader;
mod writer;

use std::sync::Arc;

pub use bytes::Storage;
pub use reader::Reader;
pub use writer::{Address, Label, Writer};

/// The first bytes of every HDF5 file.
pub const SIGNATURE: &[u8; 8] = b"\x89HDF\r\n\x1a\n";
/// Groups within groups. A merged file has 5.
pub const MAX_DEPTH: usize = 16;
/// Groups and tables in one file.
pub const MAX_OBJECTS: usize = 4_000_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// libhdf5 may be able to read it.
    #[error("it is not in Slurm's usual layout ({0})")]
    Unusual(&'static str),
    #[error("it is still being written, or its step was killed before it could close the file")]
    Unfinished,
    #[error("it is cut short, at {actual} of {expected} bytes")]
    Truncated { actual: u64, expected: u64 },
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    #[error("it has more than {0} {1}")]
    TooLarge(usize, &'static str),
    #[error("{0}")]
    Read(std::io::Error),
    #[error("{0}")]
    Write(std::io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// A group or a dataset, with all that lies under it.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub name: String,
    /// Its position in a depth-first walk of the file.
    pub id: usize,
    /// In order of name, each with its value if that is one 32-bit integer.
    pub attributes: Vec<(String, Option<i32>)>,
    pub comment: Option<String>,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    /// In byte order of name.
    Group(Vec<Object>),
    Table {
        members: Arc<[Member]>,
        rows: u64,
    },
    /// Only libhdf5 finds these: links, and datasets that are no tables of numbers.
    Other,
}

/// A column, whose cells are little-endian `u64` or `f64`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    pub name: String,
    pub integer: bool,
}

impl Object {
    /// What a group holds.
    pub fn children(&self) -> &[Object] {
        match &self.body {
            Body::Group(children) => children,
            _ => &[],
        }
    }

    pub fn child(&self, name: &str) -> Option<&Object> {
        self.children().iter().find(|child| child.name == name)
    }
}
