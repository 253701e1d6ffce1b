//! Tells from a program's file whether it calls the marker functions.

use std::fs::File;
use std::path::Path;

use memchr::memmem::find;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache};

/// How the functions' names begin. perfrig's headers look up LIKWID's names too.
const PREFIX: &[u8] = b"likwid_marker";
/// From the Fortran module's table, since a compiler may build its short prefix in registers.
const FORTRAN_NAMES: &[u8] = b"RegisterRegionStartRegion";
/// Reading more would delay the start of a program that most likely has no markers.
const MOST_BYTES: u64 = 8 << 20;

pub fn is_marked(program: &Path) -> bool {
    let search = || {
        let file = ReadCache::new(File::open(program).ok()?);
        let header = FileHeader64::<Endianness>::parse(&file).ok()?;
        let endian = header.endian().ok()?;
        let sections = header.sections(endian, &file).ok()?;
        let section = |name: &[u8]| {
            let (_, section) = sections.section_by_name(endian, name)?;
            (section.sh_size(endian) <= MOST_BYTES).then(|| section.data(endian, &file).ok())?
        };
        let imports = section(b".dynstr")?;
        find(imports, PREFIX).or_else(|| {
            // Without a library to link, the names are constants that go to `dlsym`.
            let constants = find(imports, b"dlsym\0").and_then(|_| section(b".rodata"))?;
            find(constants, PREFIX).or_else(|| find(constants, FORTRAN_NAMES))
        })
    };
    program.is_file() && search().is_some()
}
