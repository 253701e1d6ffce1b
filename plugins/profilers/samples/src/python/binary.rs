//! Finds CPython in a program or a library.

use std::ops::Range;
use std::path::Path;

use memchr::memmem;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use perfrig_python::{KNOWN_VERSIONS, Symbols, Version};

const LOOP: &str = "_PyEval_EvalFrameDefault";
/// Every version has it.
const SIGN: &str = "Py_GetVersion";
/// A loop that is smaller only jumps to a function for each opcode.
const SMALLEST_WHOLE_LOOP: u64 = 8 << 10;

/// All addresses are in the file's own terms.
#[derive(Clone)]
pub struct PythonBinary {
    pub symbols: Symbols,
    pub version: Version,
    /// `_PyRuntime`, which holds the GIL.
    pub runtime: Range<u64>,
    /// The function that runs bytecode.
    pub bytecode_loop: Range<u64>,
}

/// Whether a file has nothing but the interpreter. A program that embeds it has code of its own.
pub fn is_python_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let rest =
        ["python", "libpython", "platform-python"].iter().find_map(|it| name.strip_prefix(it));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(|next: char| next.is_ascii_digit()))
}

impl PythonBinary {
    /// `bytes` are the whole file.
    pub fn find(bytes: &[u8]) -> Option<Self> {
        let object = object::File::parse(bytes).ok().filter(|object| object.is_64())?;
        let names = |section| object.section_by_name(section)?.data().ok();
        let has_sign =
            |section| names(section).is_some_and(|it| memmem::find(it, SIGN.as_bytes()).is_some());
        let section = object.section_by_name(".PyRuntime");
        let all = match () {
            _ if has_sign(".dynstr") => object.dynamic_symbols(),
            _ if has_sign(".strtab") || section.is_some() => object.symbols(),
            _ => return None,
        };
        let wanted: Vec<&str> = Symbols::NAMES.into_iter().chain([LOOP, SIGN]).collect();
        let mut found = [const { 0..0 }; 6];
        found[0] = section.map_or(0..0, |it| it.address()..it.address().saturating_add(it.size()));
        for symbol in all.filter(|symbol| symbol.is_definition()) {
            if let Some(place) = wanted.iter().position(|name| symbol.name() == Ok(name)) {
                found[place] = symbol.address()..symbol.address().saturating_add(symbol.size());
            }
        }
        let symbols = Symbols([0, 1, 2, 3].map(|place| found[place].start));
        let memory = |address, out: &mut [u8]| {
            let mut parts =
                object.segments().filter_map(|it| it.data_range(address, out.len() as u64).ok()?);
            parts
                .next()
                .map_or(0, |part| out.iter_mut().zip(part).map(|(to, byte)| *to = *byte).count())
        };
        let [runtime, .., bytecode_loop, sign] = found;
        let version =
            Version::read(symbols, &memory).filter(|it| sign.start != 0 || it.is_known())?;
        Some(Self { symbols, version, runtime, bytecode_loop })
    }

    pub fn has_function_for_each_opcode(&self) -> bool {
        self.bytecode_loop.end - self.bytecode_loop.start < SMALLEST_WHOLE_LOOP
    }

    /// The sentence for a version that is not known.
    pub fn why_no_frames(&self) -> Option<String> {
        let what = match self.version.numbers() {
            _ if self.version.is_known() => return None,
            Some([major, minor]) if self.version.is_preview() => {
                format!("a preview of Python {major}.{minor}")
            }
            Some([major, minor]) => format!("Python {major}.{minor}"),
            None => format!("a Python older than 3.{}", KNOWN_VERSIONS.start()),
        };
        let (oldest, newest) = KNOWN_VERSIONS.into_inner();
        Some(format!(
            "{what} has only native frames, since perfrig knows CPython 3.{oldest} to 3.{newest}"
        ))
    }
}
