//! Version-1 B-trees, which list a group's symbol nodes or a table's chunks.

use crate::bytes::{BoundedFile, Fields, NOWHERE, Storage};
use crate::{Error, Result};

/// Enough for 16^8 chunks in nodes that are a quarter full.
const MAX_LEVEL: u8 = 8;
const HEAD_SIZE: usize = 24;

/// A kind of tree. A key has `WORDS` words.
pub(crate) struct Shape<const WORDS: usize> {
    tag: u8,
    /// The most children of a node.
    width: usize,
}

/// A key is the position of a name in the group's heap.
pub(crate) const GROUP: Shape<1> = Shape { tag: 0, width: 32 };
/// A key is a chunk's size and filter mask, its first row, and 0.
pub(crate) const CHUNKS: Shape<3> = Shape { tag: 1, width: 64 };

pub(crate) struct Node<const WORDS: usize> {
    /// 0 for a leaf.
    pub level: u8,
    /// Each child's address, after the key on its left.
    pub children: Vec<([u64; WORDS], u64)>,
}

impl<const WORDS: usize> Shape<WORDS> {
    /// Every node has room for all the children that it could have.
    pub fn node_size(&self) -> usize {
        HEAD_SIZE + 8 * (self.width * (WORDS + 1) + WORDS)
    }

    /// Levels must fall by one at each step, so that a walk always ends.
    pub fn read<S: Storage>(
        &self,
        file: &BoundedFile<S>,
        address: u64,
        parent: Option<u8>,
    ) -> Result<Node<WORDS>> {
        const BROKEN: Error = Error::Damaged("an index is broken");
        let bytes = file.read(address, self.node_size() as u64)?;
        let mut fields = Fields(&bytes);
        fields.expect(&[b'T', b'R', b'E', b'E', self.tag], BROKEN)?;
        let (level, count) = (fields.number::<1>()? as u8, fields.number::<2>()? as usize);
        if level > MAX_LEVEL || count > self.width || parent.is_some_and(|above| above != level + 1)
        {
            return Err(BROKEN);
        }
        let (words, _) = bytes[HEAD_SIZE..].as_chunks();
        let child = |entry: &[[u8; 8]]| {
            let key = std::array::from_fn(|at| u64::from_le_bytes(entry[at]));
            (key, u64::from_le_bytes(entry[WORDS]))
        };
        Ok(Node { level, children: words.chunks_exact(WORDS + 1).take(count).map(child).collect() })
    }

    /// A whole tree for the address `start`, and the address of its root. There is one key more
    /// than there are children.
    pub fn build(
        &self,
        start: u64,
        mut keys: Vec<[u64; WORDS]>,
        mut children: Vec<u64>,
    ) -> (Vec<u8>, u64) {
        let (mut bytes, size) = (Vec::new(), self.node_size());
        for level in 0.. {
            let count = children.len().div_ceil(self.width).max(1);
            let first = start + bytes.len() as u64;
            let addresses: Vec<_> = (0..count).map(|at| first + (at * size) as u64).collect();
            for at in 0..count {
                let span = at * self.width..children.len().min((at + 1) * self.width);
                let end = bytes.len() + size;
                bytes.extend([b'T', b'R', b'E', b'E', self.tag, level]);
                bytes.extend((span.len() as u16).to_le_bytes());
                for sibling in [at.wrapping_sub(1), at + 1] {
                    bytes.extend(addresses.get(sibling).unwrap_or(&NOWHERE).to_le_bytes());
                }
                for position in span.clone() {
                    bytes.extend(keys[position].map(u64::to_le_bytes).as_flattened());
                    bytes.extend(children[position].to_le_bytes());
                }
                bytes.extend(keys[span.end].map(u64::to_le_bytes).as_flattened());
                bytes.resize(end, 0);
            }
            let bounds = (0..=count).map(|at| keys[children.len().min(at * self.width)]);
            keys = bounds.collect();
            children = addresses;
            if count == 1 {
                break;
            }
        }
        (bytes, children[0])
    }
}
