//! The superblock, and version-1 object headers.

use crate::bytes::{BoundedFile, Budget, Fields, NOWHERE, Storage};
use crate::{Error, Result, SIGNATURE};

pub(crate) const SUPERBLOCK_SIZE: usize = 96;
/// Version 0 of everything, 8-byte addresses and lengths, and the default widths of group nodes.
const USUAL: [u8; 12] = [0, 0, 0, 0, 0, 8, 8, 0, 4, 0, 16, 0];

const NIL: u16 = 0x00;
pub(crate) const DATASPACE: u16 = 0x01;
pub(crate) const DATATYPE: u16 = 0x03;
pub(crate) const LAYOUT: u16 = 0x08;
pub(crate) const FILTERS: u16 = 0x0b;
pub(crate) const ATTRIBUTE: u16 = 0x0c;
pub(crate) const COMMENT: u16 = 0x0d;
const CONTINUATION: u16 = 0x10;
pub(crate) const SYMBOL_TABLE: u16 = 0x11;
/// Fill values and modification times, which hold no address and can be copied unread.
const INERT: [u16; 4] = [0x04, 0x05, 0x0e, 0x12];
const SHARED_FLAG: u8 = 2;

pub(crate) struct Message {
    pub kind: u16,
    pub flags: u8,
    pub data: Vec<u8>,
}

/// Gives the file's extent, and the address of its root group.
pub(crate) fn read_superblock<S: Storage>(storage: S) -> Result<(BoundedFile<S>, u64)> {
    let actual = storage.size().map_err(Error::Read)?;
    let mut block = [0; SUPERBLOCK_SIZE];
    let present = (actual as usize).min(SUPERBLOCK_SIZE);
    storage.fill(0, &mut block[..present]).map_err(Error::Read)?;
    if present == 0 {
        return Err(Error::Unfinished);
    }
    if !block.starts_with(&SIGNATURE[..present.min(SIGNATURE.len())]) {
        return Err(Error::Unusual("no signature at its start"));
    }
    if present < SUPERBLOCK_SIZE {
        return Err(Error::Truncated { actual, expected: SUPERBLOCK_SIZE as u64 });
    }
    let mut fields = Fields(&block[SIGNATURE.len()..]);
    fields.expect(&USUAL, Error::Unusual("another superblock"))?;
    // The library sets a flag while it has the file open for writing.
    fields.expect(&[0; 4], Error::Unfinished)?;
    let [base, _, end, driver, _, root] = [(); 6].map(|()| fields.number::<8>().unwrap_or(NOWHERE));
    if base != 0 || driver != NOWHERE {
        return Err(Error::Unusual("a base address or a driver"));
    }
    if end > actual {
        return Err(Error::Truncated { actual, expected: end });
    }
    Ok((BoundedFile { storage, end }, root))
}

pub(crate) fn superblock(end: u64, root: u64) -> Vec<u8> {
    let addresses = [0, NOWHERE, end, NOWHERE, 0, root, 0, 0, 0].map(u64::to_le_bytes);
    [SIGNATURE.as_slice(), &USUAL, &[0; 4], addresses.as_flattened()].concat()
}

/// An object's messages, but for those that only pad or continue the header.
pub(crate) fn read<S: Storage>(
    file: &BoundedFile<S>,
    address: u64,
    budget: &mut Budget,
) -> Result<Vec<Message>> {
    let prefix = file.read(address, 16)?;
    if prefix.starts_with(b"OHDR") {
        return Err(Error::Unusual("a later object header"));
    }
    let mut fields = Fields(&prefix);
    fields.expect(&[1, 0], Error::Damaged("an object has no header"))?;
    let mut left = fields.number::<2>()?;
    fields.take(4)?;
    let mut blocks = vec![(address + 16, fields.number::<4>()?)];
    let mut messages = Vec::new();
    while let Some((address, size)) = blocks.pop() {
        let block = file.read(address, size)?;
        budget.spend(16 + block.len())?;
        let mut fields = Fields(&block);
        while !fields.0.is_empty() {
            left = left.checked_sub(1).ok_or(Error::Damaged("a header has too many messages"))?;
            let (kind, size) = (fields.number::<2>()? as u16, fields.number::<2>()?);
            let flags = fields.take(4)?[0];
            let mut data = Fields(fields.take(size as usize)?);
            let known = [DATASPACE, DATATYPE, LAYOUT, FILTERS, ATTRIBUTE, COMMENT, SYMBOL_TABLE];
            match kind {
                _ if size % 8 != 0 => return Err(Error::Damaged("a message is not aligned")),
                NIL => {}
                CONTINUATION => blocks.push((data.number::<8>()?, data.number::<8>()?)),
                _ if flags & SHARED_FLAG != 0 => return Err(Error::Unusual("a shared message")),
                _ if known.contains(&kind) || INERT.contains(&kind) => {
                    messages.push(Message { kind, flags, data: data.0.to_vec() });
                }
                _ => return Err(Error::Unusual("another kind of message")),
            }
        }
    }
    Ok(messages)
}

pub(crate) fn find(messages: &[Message], kind: u16) -> Option<&[u8]> {
    messages.iter().find(|message| message.kind == kind).map(|message| &message.data[..])
}

pub(crate) fn encode(messages: &[Message]) -> Vec<u8> {
    let mut body = Vec::new();
    for Message { kind, flags, data } in messages {
        body.extend(kind.to_le_bytes());
        body.extend((data.len().next_multiple_of(8) as u16).to_le_bytes());
        body.extend([*flags, 0, 0, 0]);
        body.extend(data);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    let (count, size) = ((messages.len() as u16).to_le_bytes(), (body.len() as u64).to_le_bytes());
    let links = 1u32.to_le_bytes();
    [&[1, 0], count.as_slice(), &links, &size, &body].concat()
}
