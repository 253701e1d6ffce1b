//! Reads any HDF5 file through libhdf5, into the same objects as the direct reader.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use hdf5::dataset::Layout;
use hdf5::types::{IntSize, TypeDescriptor};
use hdf5::{Dataset, Datatype, LinkType, Location, LocationType};
use perfrig_h5::{Body, Error, MAX_DEPTH, MAX_OBJECTS, Member, Object};

use crate::raw;
use crate::writer::packed_type;

pub struct Library {
    /// The table that was read last, kept for its chunk cache.
    current: Option<(usize, Dataset, Datatype)>,
    file: hdf5::File,
    /// By an object's id.
    paths: Vec<String>,
    layouts: Vec<Arc<[Member]>>,
}

fn failed(error: hdf5::Error) -> Error {
    Error::Read(io::Error::other(format!("it is damaged, or no HDF5 file ({error})")))
}

impl Library {
    pub(crate) fn open(path: &Path) -> Result<(Self, Object), Error> {
        let file = raw::open_file(path, raw::Mode::Read).map_err(failed)?;
        let mut library = Self { current: None, file, paths: Vec::new(), layouts: Vec::new() };
        let root = library.object("/".into(), 0, true).map_err(failed)?;
        Ok((library, root))
    }

    pub(crate) fn read_rows(
        &mut self,
        id: usize,
        rows: Range<u64>,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        if rows.is_empty() {
            return Ok(());
        }
        let current = self.current.take().filter(|current| current.0 == id);
        let current = current.map_or_else(|| self.open_table(id), Ok).map_err(failed)?;
        let (_, dataset, kind) = self.current.insert(current);
        raw::read_rows(dataset, kind, rows.start as usize..rows.end as usize, out).map_err(failed)
    }

    /// Copies a group and all under it, to the path `name` in another file.
    pub(crate) fn copy(&self, id: usize, to: &hdf5::File, name: &str) -> hdf5::Result<()> {
        self.file.group(self.paths.get(id).ok_or("no such group")?)?.copy_to(to, name)
    }

    fn open_table(&self, id: usize) -> hdf5::Result<(usize, Dataset, Datatype)> {
        let dataset = self.file.dataset(self.paths.get(id).ok_or("no such table")?)?;
        // In place of rows that are not stored, libhdf5 would give zeros.
        let whole = match dataset.chunk().as_deref() {
            Some(&[rows @ 1..=usize::MAX]) => {
                dataset.num_chunks() == Some(dataset.size().div_ceil(rows))
            }
            _ => dataset.layout() != Layout::Virtual && dataset.storage_size() > 0,
        };
        if !whole {
            return Err("some of a table's rows are not stored".into());
        }
        let members = members(&dataset).ok_or("not a table")?;
        let kind = packed_type(members.iter().map(|member| (member.name.as_str(), member.integer)));
        Ok((id, dataset, Datatype::from_descriptor(&kind)?))
    }

    /// Soft and external links are not followed.
    fn object(&mut self, path: String, depth: usize, is_hard: bool) -> hdf5::Result<Object> {
        let (id, name) = (self.paths.len(), path.rsplit('/').next().unwrap_or_default().into());
        if depth > MAX_DEPTH || id >= MAX_OBJECTS {
            return Err(format!("over {MAX_DEPTH} levels or {MAX_OBJECTS} objects").into());
        }
        self.paths.push(path.clone());
        let mut object = Object { name, id, attributes: vec![], comment: None, body: Body::Other };
        if !is_hard {
            return Ok(object);
        }
        let info = self.file.loc_info_by_name(&path)?;
        match info.loc_type {
            _ if info.num_links > 1 => return Err("an object is linked twice".into()),
            LocationType::Group => {
                let group = self.file.group(&path)?;
                describe(&group, &mut object)?;
                let mut links = group.iter_visit_default(Vec::new(), |_, name, link, links| {
                    links.push((name.to_owned(), link.link_type == LinkType::Hard));
                    true
                })?;
                links.sort();
                let child = |(name, is_hard)| {
                    self.object(
                        format!("{}/{name}", path.trim_end_matches('/')),
                        depth + 1,
                        is_hard,
                    )
                };
                object.body = Body::Group(links.into_iter().map(child).collect::<Result<_, _>>()?);
            }
            LocationType::Dataset => {
                let dataset = self.file.dataset(&path)?;
                describe(&dataset, &mut object)?;
                if let Some(members) = members(&dataset) {
                    object.body =
                        Body::Table { members: self.share(members), rows: dataset.size() as u64 };
                }
            }
            _ => {}
        }
        Ok(object)
    }

    fn share(&mut self, members: Vec<Member>) -> Arc<[Member]> {
        self.layouts.iter().rfind(|known| known[..] == members).cloned().unwrap_or_else(|| {
            self.layouts.push(members.into());
            self.layouts[self.layouts.len() - 1].clone()
        })
    }
}

fn describe(location: &Location, object: &mut Object) -> hdf5::Result<()> {
    for name in location.attr_names()? {
        let attribute = location.attr(&name)?;
        let kind = attribute.dtype()?.to_descriptor().ok();
        let is_number = attribute.size() == 1 && kind == Some(TypeDescriptor::Integer(IntSize::U4));
        let value = if is_number { attribute.read_raw::<i32>()?.pop() } else { None };
        object.attributes.push((name, value));
    }
    object.attributes.sort();
    object.comment = location.comment().filter(|comment| !comment.is_empty());
    Ok(())
}

/// `None` unless it is a list of records of numbers. Signed numbers are read as real ones.
fn members(dataset: &Dataset) -> Option<Vec<Member>> {
    let TypeDescriptor::Compound(compound) = dataset.dtype().ok()?.to_descriptor().ok()? else {
        return None;
    };
    let member = |field: hdf5::types::CompoundField| match field.ty {
        TypeDescriptor::Unsigned(_) => Some(Member { name: field.name, integer: true }),
        TypeDescriptor::Integer(_) | TypeDescriptor::Float(_) => {
            Some(Member { name: field.name, integer: false })
        }
        _ => None,
    };
    (dataset.ndim() == 1).then(|| compound.fields.into_iter().map(member).collect())?
}
