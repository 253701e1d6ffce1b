//! An HDF5 profile, read directly if it has Slurm's usual layout, and otherwise through libhdf5.

mod library;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use perfrig_h5::Reader;
pub use perfrig_h5::{Body, Error, Member, Object, SIGNATURE};
use rustix::fs::{FlockOperation, flock};

use crate::{FileName, Step};
use library::Library;

pub(crate) const STEPS: &str = "Steps";
pub(crate) const NODES: &str = "Nodes";

pub enum Rows {
    Direct(Reader<File>),
    Library(Library),
}

impl Rows {
    /// Appends rows of the table with this id, as little-endian words.
    pub fn read(&mut self, id: usize, rows: Range<u64>, out: &mut Vec<u8>) -> Result<(), Error> {
        match self {
            Self::Direct(reader) => reader.read_rows(id, rows, out),
            Self::Library(library) => library.read_rows(id, rows, out),
        }
    }
}

/// Gives the way to a file's rows, and its root group.
pub fn open(path: &Path) -> Result<(Rows, Object), Error> {
    // Opening a pipe would wait for a writer.
    let metadata = path.metadata().map_err(Error::Read)?;
    if !metadata.is_file() {
        return Err(Error::Read(std::io::Error::other("it is not an ordinary file")));
    }
    let file = File::open(path).map_err(Error::Read)?;
    // A running step's file looks whole, but libhdf5 holds a lock on it. An empty one is not
    // probed: its writer is about to take that lock, and would give up if it could not.
    if metadata.len() > 0 {
        if flock(&file, FlockOperation::NonBlockingLockShared) == Err(rustix::io::Errno::WOULDBLOCK)
        {
            return Err(Error::Unfinished);
        }
        let _ = flock(&file, FlockOperation::Unlock);
    }
    match Reader::open(file) {
        Ok((reader, root)) => Ok((Rows::Direct(reader), root)),
        Err(Error::Unusual(_)) => {
            Library::open(path).map(|(library, root)| (Rows::Library(library), root))
        }
        Err(error) => Err(error),
    }
}

/// One node's group in one step.
pub struct NodeGroup<'a> {
    /// `None` if only the file's name could tell, and does not.
    pub step: Option<Step>,
    pub group: &'a Object,
}

/// Whether this is a job's file, and not that of one node and step.
pub(crate) fn is_merged(root: &Object) -> bool {
    root.child(STEPS).is_some_and(|steps| steps.attributes.is_empty())
}

/// The nodes of a merged or a node-step file. A node's name is that of its group.
pub fn nodes<'a>(path: &Path, root: &'a Object) -> Result<Vec<NodeGroup<'a>>, String> {
    const FOREIGN: &str =
        "it is an HDF5 file, but not a profile in the layout of Slurm 15.08 or later";
    let mut nodes = Vec::new();
    if let Some(steps) = root.child(STEPS).filter(|_| is_merged(root)) {
        for step in steps.children() {
            let (name, groups) = (step.name.parse().map_err(|_| FOREIGN)?, step.child(NODES));
            let groups = groups.ok_or(FOREIGN)?.children().iter();
            nodes.extend(groups.map(|group| NodeGroup { step: Some(name), group }));
        }
    } else {
        let step = FileName::of(path).map(|name| name.step);
        nodes.extend(root.children().iter().map(|group| NodeGroup { step, group }));
        let is_node =
            |node: &NodeGroup| node.group.attributes.iter().any(|(key, _)| *key == "Node Name");
        if nodes.is_empty() {
            return Err(Error::Unfinished.to_string());
        } else if !nodes.iter().all(is_node) {
            return Err(FOREIGN.into());
        }
    }
    let is_current = |node: &NodeGroup| {
        matches!(node.group.body, Body::Group(_)) && node.group.child("Time Series").is_none()
    };
    if nodes.iter().all(is_current) { Ok(nodes) } else { Err(FOREIGN.into()) }
}
