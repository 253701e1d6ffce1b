//! Walks a file's groups, and reads the rows of its tables.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use crate::btree::GROUP;
use crate::bytes::{BoundedFile, Budget, Fields, MAX_BLOCK, Storage, text};
use crate::chunks::{self, Chunking};
use crate::header::{self, ATTRIBUTE, COMMENT, DATASPACE, DATATYPE, FILTERS, LAYOUT, Message};
use crate::{Body, Error, MAX_DEPTH, MAX_OBJECTS, Member, Object, Result, messages};

/// A symbol node has a head of 8 bytes, and room for this many entries of 40.
pub(crate) const SYMBOLS_IN_NODE: usize = 8;
pub(crate) const SYMBOL_NODE_SIZE: usize = 8 + 40 * SYMBOLS_IN_NODE;
const MAX_NAME: usize = 1024;

pub struct Reader<S> {
    pub(crate) file: BoundedFile<S>,
    /// By an object's id: the address of its header, and where its rows are.
    pub(crate) objects: Vec<(u64, Option<Chunking>)>,
    pub(crate) buffer: Vec<u8>,
}

/// What is needed only while the file is opened.
struct Walk {
    budget: Budget,
    /// The bytes of rows that the file still has room for.
    room: u64,
    seen: HashSet<u64>,
    layouts: HashSet<Arc<[Member]>>,
}

impl<S: Storage> Reader<S> {
    /// Gives the root group too. Time and memory are at most in proportion to the file's size.
    pub fn open(storage: S) -> Result<(Self, Object)> {
        let (file, root) = header::read_superblock(storage)?;
        let (budget, room) = (Budget(file.end.saturating_mul(2)), file.end);
        let mut walk = Walk { budget, room, seen: HashSet::new(), layouts: HashSet::new() };
        let mut reader = Self { file, objects: Vec::new(), buffer: Vec::new() };
        let root = reader.object(String::new(), root, 0, &mut walk)?;
        Ok((reader, root))
    }

    /// Appends rows of the table with this id, once their checksums have been found right.
    pub fn read_rows(&mut self, id: usize, rows: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let table = self.objects.get(id).and_then(|(_, table)| *table);
        let table = table.filter(|table| rows.end <= table.rows);
        let table = table.ok_or(Error::Damaged("it has no such rows"))?;
        let chunks = table.find(&self.file, rows.clone())?;
        chunks::each_stored(&self.file, &chunks, &mut self.buffer, |chunk, stored| {
            table.unwrap(chunk, stored, &rows, out)
        })
    }

    fn object(
        &mut self,
        name: String,
        address: u64,
        depth: usize,
        walk: &mut Walk,
    ) -> Result<Object> {
        let id = self.objects.len();
        if depth > MAX_DEPTH {
            return Err(Error::TooLarge(MAX_DEPTH, "levels of groups"));
        } else if id >= MAX_OBJECTS {
            return Err(Error::TooLarge(MAX_OBJECTS, "groups and tables"));
        } else if !walk.seen.insert(address) {
            return Err(Error::Damaged("an object is linked twice"));
        }
        self.objects.push((address, None));
        let header = header::read(&self.file, address, &mut walk.budget)?;
        let attributes = header.iter().filter(|message| message.kind == ATTRIBUTE);
        let mut attributes: Vec<_> =
            attributes.map(|message| messages::attribute(&message.data)).collect::<Result<_>>()?;
        attributes.sort();
        let comment = header::find(&header, COMMENT).map(text).transpose()?.map(Into::into);
        let body = match header::find(&header, header::SYMBOL_TABLE) {
            Some(table) => {
                let links = self.links(table, &mut walk.budget)?.into_iter();
                let children = links.map(|(name, at)| self.object(name, at, depth + 1, walk));
                Body::Group(children.collect::<Result<_>>()?)
            }
            None => self.table(id, &header, walk)?,
        };
        Ok(Object { name, id, attributes, comment, body })
    }

    fn table(&mut self, id: usize, header: &[Message], walk: &mut Walk) -> Result<Body> {
        let part =
            |kind| header::find(header, kind).ok_or(Error::Unusual("another kind of object"));
        let members = messages::members(part(DATATYPE)?)?;
        let rows = messages::length(part(DATASPACE)?)?;
        let (index, chunk_rows, row_size) = messages::chunking(part(LAYOUT)?)?;
        messages::check_filters(part(FILTERS)?)?;
        if chunk_rows == 0 || row_size != 8 * members.len() as u64 {
            return Err(Error::Damaged("a table's chunks do not fit its columns"));
        } else if chunk_rows * row_size > MAX_BLOCK as u64 / 2 {
            return Err(Error::Unusual("very large chunks"));
        }
        let size = rows.div_ceil(chunk_rows).saturating_mul(chunk_rows * row_size);
        let room = walk.room.checked_sub(size);
        walk.room = room.ok_or(Error::Damaged("a table is longer than the file"))?;
        if rows == 0 && index != crate::bytes::NOWHERE {
            return Err(Error::Damaged("a table has chunks but no length"));
        }
        self.objects[id].1 = Some(Chunking { index, rows, chunk_rows, row_size });
        let members = walk.layouts.get(&members[..]).cloned().unwrap_or_else(|| members.into());
        walk.layouts.insert(members.clone());
        Ok(Body::Table { members, rows })
    }

    /// A group's names, each with the address of its object.
    fn links(&self, symbol_table: &[u8], budget: &mut Budget) -> Result<Vec<(String, u64)>> {
        const BROKEN: Error = Error::Damaged("a group is broken");
        let mut fields = Fields(symbol_table);
        let (tree, heap) = (fields.number::<8>()?, fields.number::<8>()?);
        let heap = self.file.read(heap, 32)?;
        let mut fields = Fields(&heap);
        fields.expect(b"HEAP\0\0\0\0", BROKEN)?;
        let (size, _free) = (fields.number::<8>()?, fields.number::<8>()?);
        let names = self.file.read(fields.number::<8>()?, size)?;
        budget.spend(names.len())?;

        let mut links: Vec<(String, u64)> = Vec::new();
        let mut pending = vec![(tree, None)];
        while let Some((address, parent)) = pending.pop() {
            if parent != Some(0) {
                budget.spend(GROUP.node_size())?;
                let node = GROUP.read(&self.file, address, parent)?;
                pending.extend(node.children.iter().rev().map(|child| (child.1, Some(node.level))));
                continue;
            }
            budget.spend(SYMBOL_NODE_SIZE)?;
            let symbols = self.file.read(address, SYMBOL_NODE_SIZE as u64)?;
            let mut fields = Fields(&symbols);
            fields.expect(b"SNOD\x01\0", BROKEN)?;
            for _ in 0..fields.number::<2>()? {
                let (name, address) = (fields.number::<8>()?, fields.number::<8>()?);
                if fields.take(24)?[0] > 1 {
                    return Err(Error::Unusual("a soft link"));
                }
                let name = text(names.get(name as usize..).ok_or(BROKEN)?)?;
                budget.spend(name.len())?;
                if name.len() > MAX_NAME {
                    return Err(Error::TooLarge(MAX_NAME, "bytes in a name"));
                } else if name <= links.last().map_or("", |last| &last.0) || name.contains('/') {
                    return Err(BROKEN);
                }
                links.push((name.into(), address));
            }
        }
        Ok(links)
    }
}
