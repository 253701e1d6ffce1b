//! The files that a compiler is given: the objects to link, and Score-P's headers.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::elf::SectionHeader64;
use object::read::elf::{ElfFile64, FileHeader};
use object::{NativeEndian, Object, ObjectSection};
use tempfile::{Builder, NamedTempFile, TempDir};

/// The section in which a program or library has the text of its own filter.
pub const FILTER_SECTION: &str = ".perfrig.filter";
const PATH_SECTION: &str = ".rodata.perfrig_path";

static DYNAMIC: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hooks.o"));
static STATIC: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hooks-static.o"));
static USER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/user.o"));
static START: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/start.o"));

macro_rules! headers {
    ($($name:literal)*) => {
        &[$(($name, include_bytes!(concat!("../../../../sdk/marker/include/scorep/", $name)))),*]
    };
}
static HEADERS: &[(&str, &[u8])] = headers!(
    "SCOREP_User.h" "SCOREP_User.inc" "SCOREP_User_Functions.h" "SCOREP_User_Types.h" "SCOREP_User_Variables.h"
);

/// They are kept in a cache, so that build tools find them again, or else for this command alone.
pub struct Files<'a> {
    pub cache: Option<&'a Path>,
    pub temporary: Option<TempDir>,
}

impl Files<'_> {
    pub fn hooks(&mut self, is_static: bool, filter: Option<&str>) -> io::Result<PathBuf> {
        let plain = if is_static { STATIC } else { DYNAMIC };
        self.object("hooks", &with_section(plain, FILTER_SECTION, filter.unwrap_or("").as_bytes())?)
    }

    pub fn user_interface(&mut self) -> io::Result<PathBuf> {
        self.object("user", USER)
    }

    pub fn starter(&mut self, perfrig: &Path) -> io::Result<PathBuf> {
        let path = [perfrig.as_os_str().as_bytes(), b"\0"].concat();
        self.object("start", &with_section(START, PATH_SECTION, &path)?)
    }

    /// The directory that holds `scorep/`.
    pub fn headers(&mut self) -> io::Result<PathBuf> {
        self.place(|root| {
            let directory = root.join(format!("include-{:016x}", hash(HEADERS)));
            for (name, content) in HEADERS {
                keep(&directory.join("scorep"), name, content)?;
            }
            Ok(directory)
        })
    }

    fn object(&mut self, kind: &str, content: &[u8]) -> io::Result<PathBuf> {
        self.place(|root| keep(root, &format!("perfrig-{kind}-{:016x}.o", hash(content)), content))
    }

    fn place(&mut self, write: impl Fn(&Path) -> io::Result<PathBuf>) -> io::Result<PathBuf> {
        if let Some(path) = self.cache.and_then(|cache| write(cache).ok()) {
            return Ok(path);
        }
        let made =
            self.temporary.take().map_or_else(|| Builder::new().prefix("perfrig-").tempdir(), Ok);
        write(self.temporary.insert(made?).path())
    }
}

fn hash(content: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    hasher.finish()
}

fn keep(directory: &Path, name: &str, content: &[u8]) -> io::Result<PathBuf> {
    let path = directory.join(name);
    if !fs::read(&path).is_ok_and(|found| found == content) {
        fs::create_dir_all(directory)?;
        let mut draft = NamedTempFile::new_in(directory)?;
        draft.write_all(content)?;
        draft.persist(&path)?;
    }
    Ok(path)
}

/// The object, with `content` in place of what that section has. Compiling a new one instead would
/// need a C compiler, and could lose the program its marks for hardening.
fn with_section(object: &[u8], name: &str, content: &[u8]) -> io::Result<Vec<u8>> {
    type Header = SectionHeader64<NativeEndian>;
    // A copy is aligned.
    let mut bytes = object.to_vec();
    let file = ElfFile64::<NativeEndian>::parse(&*bytes).map_err(io::Error::other)?;
    let index = file.section_by_name(name).ok_or(io::ErrorKind::NotFound)?.index().0;
    let at = file.elf_header().e_shoff(NativeEndian) as usize + index * size_of::<Header>();
    let (header, _) = object::from_bytes_mut::<Header>(&mut bytes[at..])
        .map_err(|()| io::ErrorKind::InvalidData)?;
    header.sh_offset.set(NativeEndian, object.len() as u64);
    header.sh_size.set(NativeEndian, content.len() as u64);
    bytes.extend(content);
    Ok(bytes)
}
