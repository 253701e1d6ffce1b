//! Tells whether two nodes' groups hold the same, by reading all of each.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::path::Path;

use crate::Step;
use crate::file::{self, Body, Error, Object, Rows};

const BYTES_AT_ONCE: u64 = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Fingerprint {
    pub rows: u64,
    /// Of the names, the attributes, the columns and all cells.
    checksum: u32,
}

pub(super) type Expected = BTreeMap<Step, BTreeMap<String, Fingerprint>>;

pub(super) fn fingerprint(
    rows: &mut Rows,
    group: &Object,
    buffer: &mut Vec<u8>,
) -> Result<Fingerprint, Error> {
    let (mut hasher, mut count) = (crc32fast::Hasher::new(), 0);
    let mut pending = vec![group];
    while let Some(object) = pending.pop() {
        (&object.name, &object.attributes, object.children().len()).hash(&mut hasher);
        pending.extend(object.children());
        if let Body::Table { members, rows: length } = &object.body {
            (members, length).hash(&mut hasher);
            count = length.saturating_add(count);
            let batch = (BYTES_AT_ONCE / 8 / members.len().max(1) as u64).max(1);
            for first in (0..*length).step_by(batch as usize) {
                buffer.clear();
                rows.read(object.id, first..first.saturating_add(batch).min(*length), buffer)?;
                hasher.update(buffer);
            }
        }
    }
    Ok(Fingerprint { rows: count, checksum: hasher.finalize() })
}

/// Reads the finished draft as any reader would.
pub(super) fn output(
    path: &Path,
    expected: &Expected,
    progress: impl Fn(usize),
) -> Result<(), String> {
    let (mut rows, root) = file::open(path).map_err(|error| error.to_string())?;
    let (mut found, mut buffer) = (Expected::new(), Vec::new());
    for (done, node) in file::nodes(path, &root)?.iter().enumerate() {
        progress(done);
        let print =
            fingerprint(&mut rows, node.group, &mut buffer).map_err(|error| error.to_string())?;
        let step = node.step.ok_or("it has no steps")?;
        found.entry(step).or_default().insert(node.group.name.clone(), print);
    }
    if found == *expected { Ok(()) } else { Err("it differs from the inputs".into()) }
}
