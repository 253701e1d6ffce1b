//! Finds the file that a program's symbols were moved to, in the places where debuggers look.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";

fn build_id<'a>(object: &object::File<'a>) -> Option<&'a [u8]> {
    object.build_id().ok()?.filter(|id| !id.is_empty())
}

/// `None` if there is none that belongs to this very build.
pub fn find<T>(
    object: &object::File,
    path: &Path,
    read: fn(&File) -> Option<T>,
    bytes: fn(&T) -> &[u8],
) -> Option<T> {
    let (id, link) = (build_id(object), object.gnu_debuglink().ok().flatten());
    let by_id = id.map(|id| {
        let digits: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
        PathBuf::from(format!(
            "{SYSTEM_DIRECTORY}/.build-id/{}/{}.debug",
            &digits[..2],
            &digits[2..]
        ))
    });
    let by_link = link.zip(path.parent()).into_iter().flat_map(|((name, _), beside)| {
        let mirrored = Path::new(SYSTEM_DIRECTORY).join(beside.strip_prefix("/").unwrap_or(beside));
        [beside.into(), beside.join(".debug"), mirrored]
            .map(|place| place.join(OsStr::from_bytes(name)))
    });
    let belongs = |binary: &T| {
        let Ok(candidate) = object::File::parse(bytes(binary)) else { return false };
        let has_checksum = || link.is_some_and(|(_, sum)| crc32fast::hash(bytes(binary)) == sum);
        candidate.symbol_table().is_some()
            && id.map_or_else(has_checksum, |_| build_id(&candidate) == id)
    };
    let places = by_id.into_iter().chain(by_link).filter(|file| file.is_file());
    places.filter_map(|file| read(&File::open(file).ok()?)).find(belongs)
}
