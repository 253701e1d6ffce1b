//! Writes a file from the bottom up: copies of other files' objects, then the groups above them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;

use crate::btree::{CHUNKS, GROUP};
use crate::bytes::{Budget, NOWHERE, Storage};
use crate::header::{self, ATTRIBUTE, COMMENT, LAYOUT, Message, SUPERBLOCK_SIZE, SYMBOL_TABLE};
use crate::reader::{SYMBOL_NODE_SIZE, SYMBOLS_IN_NODE};
use crate::{Error, Object, Reader, Result, chunks, messages};

/// Where an object was written.
#[derive(Clone, Copy)]
pub struct Address(u64);

/// What a new group says about itself.
pub enum Label<'a> {
    Number(&'a str, i32),
    Comment(&'a str),
}

pub struct Writer<'a> {
    out: BufWriter<&'a File>,
    end: u64,
}

impl<'a> Writer<'a> {
    /// The file must be empty. It has no signature until [`Self::finish`].
    pub fn new(file: &'a File) -> Result<Self> {
        let mut writer = Self { out: BufWriter::with_capacity(256 << 10, file), end: 0 };
        writer.append(&[0; SUPERBLOCK_SIZE])?;
        Ok(writer)
    }

    /// Copies an object and all under it. Messages and chunks keep their bytes; only addresses
    /// and indexes are new.
    pub fn copy<S: Storage>(&mut self, from: &mut Reader<S>, object: &Object) -> Result<Address> {
        let (address, table) = from.objects[object.id];
        let mut header = header::read(&from.file, address, &mut Budget(from.file.end))?;
        let Some(table) = table else {
            let mut children = BTreeMap::new();
            for child in object.children() {
                children.insert(child.name.clone(), self.copy(from, child)?);
            }
            header.retain(|message| message.kind != SYMBOL_TABLE);
            return self.group_with(header, &children);
        };
        let chunks = table.find(&from.file, 0..table.rows)?;
        let mut addresses = Vec::with_capacity(chunks.len());
        chunks::each_stored(&from.file, &chunks, &mut from.buffer, |_, stored| {
            self.append(stored).map(|address| addresses.push(address))
        })?;
        let mut index = NOWHERE;
        if let Some(last) = chunks.last() {
            let beyond = [0, last.key[1] + table.chunk_rows, 0];
            let keys = chunks.iter().map(|chunk| chunk.key).chain([beyond]).collect();
            let tree;
            (tree, index) = CHUNKS.build(self.end, keys, addresses);
            self.append(&tree)?;
        }
        let layout = header.iter_mut().find(|message| message.kind == LAYOUT);
        let field = layout.and_then(|message| message.data.get_mut(messages::INDEX_ADDRESS));
        field.ok_or(Error::Damaged("it has changed"))?.copy_from_slice(&index.to_le_bytes());
        self.append(&header::encode(&header)).map(Address)
    }

    pub fn group(
        &mut self,
        labels: &[Label],
        children: &BTreeMap<String, Address>,
    ) -> Result<Address> {
        let message = |label: &Label| {
            let (kind, data) = match label {
                Label::Number(name, value) => (ATTRIBUTE, messages::number_attribute(name, *value)),
                Label::Comment(text) => (COMMENT, [text.as_bytes(), &[0]].concat()),
            };
            Message { kind, flags: 0, data }
        };
        self.group_with(labels.iter().map(message).collect(), children)
    }

    pub fn finish(mut self, root: Address) -> Result<()> {
        self.out.flush().map_err(Error::Write)?;
        let superblock = header::superblock(self.end, root.0);
        self.out.get_ref().write_all_at(&superblock, 0).map_err(Error::Write)
    }

    fn group_with(
        &mut self,
        mut header: Vec<Message>,
        children: &BTreeMap<String, Address>,
    ) -> Result<Address> {
        // The heap starts with the empty name, which is the tree's first key.
        let mut names = vec![0; 8];
        let mut entries = Vec::new();
        for (name, address) in children {
            entries.push([names.len() as u64, address.0, 0, 0, 0]);
            names.extend(name.as_bytes());
            names.resize((names.len() + 1).next_multiple_of(8), 0);
        }
        let (mut keys, mut nodes) = (vec![[0]], Vec::new());
        for entries in entries.chunks(SYMBOLS_IN_NODE) {
            let mut node = [b"SNOD\x01\0".as_slice(), &[entries.len() as u8, 0]].concat();
            node.extend(entries.as_flattened().iter().flat_map(|word| word.to_le_bytes()));
            node.resize(SYMBOL_NODE_SIZE, 0);
            nodes.push(self.append(&node)?);
            keys.push([entries[entries.len() - 1][0]]);
        }
        let (tree, root) = GROUP.build(self.end, keys, nodes);
        self.append(&tree)?;

        const NO_FREE_BLOCK: u64 = 1;
        let fields = [names.len() as u64, NO_FREE_BLOCK, self.end + 32].map(u64::to_le_bytes);
        let heap = self.append(&[b"HEAP\0\0\0\0", fields.as_flattened(), &names].concat())?;
        let data = [root, heap].map(u64::to_le_bytes).concat();
        header.insert(0, Message { kind: SYMBOL_TABLE, flags: 0, data });
        self.append(&header::encode(&header)).map(Address)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<u64> {
        self.out.write_all(bytes).map_err(Error::Write)?;
        self.end += bytes.len() as u64;
        Ok(self.end - bytes.len() as u64)
    }
}
