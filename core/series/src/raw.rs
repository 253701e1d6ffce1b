//! The few HDF5 calls that the hdf5 crate offers only for types known at compile time, or not at all.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hdf5::sync::sync;
use hdf5::types::TypeDescriptor;
use hdf5::{Dataset, Dataspace, Datatype, File, Location, Result, h5check};
use hdf5_sys::h5f;
use hdf5_sys::h5p::H5P_DEFAULT;

#[derive(Clone, Copy)]
pub enum Mode {
    Create,
    Read,
    Change,
}

/// Opens a file without locking it, which many parallel file systems refuse.
pub fn open_file(path: &Path, mode: Mode) -> Result<File> {
    let access = hdf5::file::FileAccess::try_new()?;
    let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    sync(|| {
        // SAFETY: the ids and the string are valid during the calls, `sync` holds HDF5's lock,
        // and the new id has no other owner.
        unsafe {
            h5check(hdf5_sys::h5p::H5Pset_file_locking(access.id(), 0, 1))?;
            let (path, access) = (path.as_ptr(), access.id());
            hdf5::from_id(h5check(match mode {
                Mode::Create => h5f::H5Fcreate(path, h5f::H5F_ACC_TRUNC, H5P_DEFAULT, access),
                Mode::Read => h5f::H5Fopen(path, h5f::H5F_ACC_RDONLY, access),
                Mode::Change => h5f::H5Fopen(path, h5f::H5F_ACC_RDWR, access),
            })?)
        }
    })
}

/// Writes an array of one string, exactly as long as the text, as Slurm does.
pub fn write_text_attribute(location: &Location, name: &str, text: &str) -> Result<()> {
    let text = if text.is_empty() { "\0" } else { text };
    let kind = TypeDescriptor::FixedAscii(text.len());
    let attribute = location.new_attr_builder().empty_as(&kind).shape(1).create(name)?;
    let stored = attribute.dtype()?;
    // SAFETY: the attribute holds one element of `text.len()` bytes, which is what HDF5 reads.
    sync(|| unsafe {
        h5check(hdf5_sys::h5a::H5Awrite(attribute.id(), stored.id(), text.as_ptr().cast()))
    })
    .map(drop)
}

/// Appends whole rows to a table whose members are all 8 bytes wide.
pub fn append_rows(dataset: &Dataset, words: &[u64]) -> Result<()> {
    let stored = dataset.dtype()?;
    let (start, rows) = (dataset.size(), size_of_val(words) / stored.size());
    dataset.resize(start + rows)?;
    let (from, to) = (Dataspace::try_new(rows)?, dataset.space()?.select(start..start + rows)?);
    // SAFETY: HDF5 reads `rows` elements of the stored type, and `words` holds that many.
    sync(|| unsafe {
        let (id, data) = (dataset.id(), words.as_ptr().cast());
        h5check(hdf5_sys::h5d::H5Dwrite(id, stored.id(), from.id(), to.id(), H5P_DEFAULT, data))
    })
    .map(drop)
}

/// Appends `rows` of a table to `out`, converted to `kind`, which holds only numbers.
pub fn read_rows(
    dataset: &Dataset,
    kind: &Datatype,
    rows: Range<usize>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let start = out.len();
    out.resize(start + rows.len() * kind.size(), 0);
    let (to, from) = (Dataspace::try_new(rows.len())?, dataset.space()?.select(rows)?);
    // SAFETY: HDF5 writes as many elements of `kind` as `to` has, and `out` has just got that room.
    sync(|| unsafe {
        let (id, data) = (dataset.id(), out[start..].as_mut_ptr().cast());
        h5check(hdf5_sys::h5d::H5Dread(id, kind.id(), to.id(), from.id(), H5P_DEFAULT, data))
    })
    .map(drop)
}
