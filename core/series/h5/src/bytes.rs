//! Reading with bounds.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::{Error, Result};

/// The address of something that does not exist.
pub(crate) const NOWHERE: u64 = u64::MAX;
/// The largest header, heap or chunk.
pub(crate) const MAX_BLOCK: usize = 16 << 20;

/// Where a file's bytes are. Files are read, never mapped: one that shrinks must not raise SIGBUS.
pub trait Storage {
    fn size(&self) -> io::Result<u64>;
    fn fill(&self, address: u64, buffer: &mut [u8]) -> io::Result<()>;
}

impl Storage for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn fill(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, address)
    }
}

impl Storage for &[u8] {
    fn size(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn fill(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let bytes = self.get(address as usize..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }
}

/// A file up to the end that its superblock gives.
pub(crate) struct BoundedFile<S> {
    pub storage: S,
    pub end: u64,
}

impl<S: Storage> BoundedFile<S> {
    /// Reads into the start of `buffer`, which only ever grows, to save clearing it.
    pub fn read_into<'a>(
        &self,
        address: u64,
        size: u64,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        if address.checked_add(size).is_none_or(|end| end > self.end) {
            return Err(Error::Damaged("an address lies beyond its end"));
        }
        if size > MAX_BLOCK as u64 {
            return Err(Error::TooLarge(MAX_BLOCK, "bytes in one header, heap or chunk"));
        }
        buffer.resize(buffer.len().max(size as usize), 0);
        let bytes = &mut buffer[..size as usize];
        self.storage.fill(address, bytes).map_err(Error::Read)?;
        Ok(bytes)
    }

    pub fn read(&self, address: u64, size: u64) -> Result<Vec<u8>> {
        let mut buffer = Vec::new();
        self.read_into(address, size, &mut buffer)?;
        Ok(buffer)
    }
}

/// How many more bytes of structure may be read. A sound file has each structure once, so a walk
/// that reads more than the file holds is going round in circles.
pub(crate) struct Budget(pub u64);

impl Budget {
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        let left = self.0.checked_sub(bytes as u64);
        self.0 = left.ok_or(Error::Damaged("its parts refer to each other in a circle"))?;
        Ok(())
    }
}

/// Takes little-endian fields off the front of a slice.
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn take(&mut self, size: usize) -> Result<&'a [u8]> {
        self.0.split_off(..size).ok_or(Error::Damaged("a structure ends too early"))
    }

    /// A field that is padded to a multiple of 8 bytes.
    pub fn padded(&mut self, size: usize) -> Result<&'a [u8]> {
        Ok(&self.take(size.next_multiple_of(8))?[..size])
    }

    /// An unsigned number of `SIZE` bytes.
    pub fn number<const SIZE: usize>(&mut self) -> Result<u64> {
        let mut word = [0; 8];
        word[..SIZE].copy_from_slice(self.take(SIZE)?);
        Ok(u64::from_le_bytes(word))
    }

    pub fn expect(&mut self, bytes: &[u8], otherwise: Error) -> Result<()> {
        if self.take(bytes.len())? == bytes { Ok(()) } else { Err(otherwise) }
    }
}

/// The text before the first zero byte.
pub(crate) fn text(bytes: &[u8]) -> Result<&str> {
    let text = std::ffi::CStr::from_bytes_until_nul(bytes).ok().and_then(|text| text.to_str().ok());
    text.ok_or(Error::Damaged("a name is not text"))
}
