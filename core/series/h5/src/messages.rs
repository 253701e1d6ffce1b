//! The messages that describe a table or an attribute.

use crate::bytes::{Fields, text};
use crate::{Error, Member, Result};

/// Datatype messages, version 1: little-endian, with all bits in use.
const U64: &[u8] = &[0x10, 0, 0, 0, 8, 0, 0, 0, 0, 0, 64, 0];
const I32: &[u8] = &[0x10, 8, 0, 0, 4, 0, 0, 0, 0, 0, 32, 0];
const F64: &[u8] = &[0x11, 0x20, 63, 0, 8, 0, 0, 0, 0, 0, 64, 0, 52, 11, 0, 52, 255, 3, 0, 0];
const COMPOUND: u8 = 0x16;
const STRING: u8 = 0x13;

/// The members of a packed compound type.
pub(crate) fn members(datatype: &[u8]) -> Result<Vec<Member>> {
    const OTHER: Error = Error::Unusual("another datatype");
    let mut fields = Fields(datatype);
    fields.expect(&[COMPOUND], OTHER)?;
    let (count, size) = (fields.number::<3>()?, fields.number::<4>()?);
    if count == 0 || size != 8 * count {
        return Err(OTHER);
    }
    let member = |position| {
        let name = text(fields.0)?;
        fields.padded(name.len() + 1)?;
        let (offset, dimensions) = (fields.number::<4>()?, fields.take(28)?[0]);
        let integer = fields.0.starts_with(U64);
        fields.expect(if integer { U64 } else { F64 }, OTHER)?;
        let packed = offset == 8 * position && dimensions == 0;
        packed.then(|| Member { name: name.into(), integer }).ok_or(OTHER)
    };
    (0..count).map(member).collect()
}

/// The length of a dataspace of one dimension.
pub(crate) fn length(dataspace: &[u8]) -> Result<u64> {
    let mut fields = Fields(dataspace);
    fields.expect(&[1, 1], Error::Unusual("another dataspace"))?;
    fields.take(6)?;
    fields.number::<8>()
}

/// Where the address of the chunk index lies in a layout message.
pub(crate) const INDEX_ADDRESS: std::ops::Range<usize> = 3..11;

/// The address of the chunk index, the rows in a chunk, and the bytes in a row.
pub(crate) fn chunking(layout: &[u8]) -> Result<(u64, u64, u64)> {
    let mut fields = Fields(layout);
    fields.expect(&[3, 2, 2], Error::Unusual("a table that is not in chunks"))?;
    Ok((fields.number::<8>()?, fields.number::<4>()?, fields.number::<4>()?))
}

/// Accepts only deflate at level 0.
pub(crate) fn check_filters(pipeline: &[u8]) -> Result<()> {
    const OTHER: Error = Error::Unusual("other filters");
    let mut fields = Fields(pipeline);
    fields.expect(&[1, 1, 0, 0, 0, 0, 0, 0, 1, 0], OTHER)?;
    let name_size = fields.number::<2>()?;
    fields.take(2)?;
    fields.expect(&[1, 0], OTHER)?;
    fields.padded(name_size as usize)?;
    fields.expect(&[0; 4], OTHER)
}

/// An attribute's name, and its value if that is a number. Other types than these two may hold
/// addresses, which a copy would break.
pub(crate) fn attribute(message: &[u8]) -> Result<(String, Option<i32>)> {
    const OTHER: Error = Error::Unusual("another kind of attribute");
    let mut fields = Fields(message);
    // Version 3, which the hdf5 crate writes, names the encoding and has no padding.
    let is_padded = match fields.take(2)? {
        [1, 0] => true,
        [3, 0] => false,
        _ => return Err(OTHER),
    };
    let sizes = [fields.number::<2>()?, fields.number::<2>()?, fields.number::<2>()?];
    fields.take(usize::from(!is_padded))?;
    let [name, datatype, dataspace] = sizes.map(|size| {
        if is_padded { fields.padded(size as usize) } else { fields.take(size as usize) }
    });
    let name = text(name?)?.into();
    match (datatype?, length(dataspace?)?) {
        (I32, 1) => Ok((name, Some(fields.number::<4>()? as i32))),
        ([STRING, _, _, _, size @ ..], 1) => {
            fields.take(Fields(size).number::<4>()? as usize).map(|_| (name, None))
        }
        _ => Err(OTHER),
    }
}

/// An attribute that is an array of one 32-bit integer.
pub(crate) fn number_attribute(name: &str, value: i32) -> Vec<u8> {
    let dataspace = [0x01_01_01, 1, 1].map(u64::to_le_bytes);
    let name = [name.as_bytes(), &[0]].concat();
    let parts = [&name, I32, dataspace.as_flattened()];
    let mut message = vec![1, 0];
    message.extend(parts.iter().flat_map(|part| (part.len() as u16).to_le_bytes()));
    for part in parts {
        message.extend(part);
        message.resize(message.len().next_multiple_of(8), 0);
    }
    message.extend(value.to_le_bytes());
    message
}
