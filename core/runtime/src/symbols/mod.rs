//! From an address in a program's file to its function's name, source file and line.
#![allow(unsafe_code)]

mod names;
mod sources;

use std::fs::File;
use std::path::Path;

use memmap2::Mmap;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, Object, ObjectSymbol, ReadCache, SymbolKind};

pub use self::names::Outlined;
use self::sources::Sources;
use crate::modules::Selection;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    /// Without the suffix of a compiler's copy.
    pub mangled_name: String,
    /// Empty if it is not known.
    pub file: String,
    pub line: Option<u32>,
    pub(crate) outlined: Option<Outlined>,
    /// Whether this is what GCC has split off from the function of that name.
    pub(crate) is_part: bool,
}

/// Whether `perfrig instrument` has linked this file.
pub fn is_instrumented(path: &Path) -> bool {
    let has_note = || {
        let data = ReadCache::new(File::open(path).ok()?);
        let header = FileHeader64::<Endianness>::parse(&data).ok()?;
        let endian = header.endian().ok()?;
        let segments = header.program_headers(endian, &data).ok()?.iter();
        let notes = segments.filter_map(|segment| segment.notes(endian, &data).ok()?).flatten();
        Some(notes.map_while(Result::ok).any(|note| note.name() == b"perfrig"))
    };
    path.is_file() && has_note() == Some(true)
}

struct Symbol<'a> {
    start: u64,
    end: u64,
    name: &'a str,
}

pub struct Binary(Mmap);

impl Binary {
    pub fn read(file: &File) -> Option<Self> {
        // SAFETY: the bytes are only parsed. Linkers replace a file instead of changing it, and
        // the caller checks that this one has not changed so far.
        unsafe { Mmap::map(file) }.ok().map(Self)
    }

    /// Ordered by address, and one for each.
    fn symbols<'a>(object: &object::File<'a>) -> Vec<Symbol<'a>> {
        let all = object.symbols().chain(object.dynamic_symbols());
        let functions =
            all.filter(|it| it.kind() == SymbolKind::Text && it.is_definition() && it.size() > 0);
        let symbol = |it: object::Symbol<'a, '_>| {
            let symbol = Symbol {
                start: it.address(),
                end: it.address().saturating_add(it.size()),
                name: it.name().ok()?,
            };
            Some((it.is_local(), it.is_weak(), symbol))
        };
        let mut symbols: Vec<_> = functions.filter_map(symbol).collect();
        symbols.sort_unstable_by_key(|(is_local, is_weak, it)| {
            (it.start, *is_local, *is_weak, it.name)
        });
        symbols.dedup_by_key(|(_, _, it)| it.start);
        symbols.into_iter().map(|(_, _, symbol)| symbol).collect()
    }

    /// Gives `work` a way to look up addresses. With `true`, it wants the address's own line
    /// instead of its function's.
    pub fn look_up<T>(&self, work: impl FnOnce(&dyn Fn(u64, bool) -> Option<Function>) -> T) -> T {
        let Ok(object) = object::File::parse(&*self.0) else { return work(&|_, _| None) };
        let symbols = Self::symbols(&object);
        Sources::with(&object, |sources| {
            work(&|address, own_line| {
                let after = symbols.partition_point(|symbol| symbol.start <= address);
                let symbol = symbols[..after].last().filter(|symbol| address < symbol.end)?;
                let is_inside = own_line && address != symbol.start;
                let place = if is_inside {
                    sources.line_of(address)
                } else {
                    sources.function_at(symbol.start)
                };
                Some(names::describe(symbol.name, place.unwrap_or_default()))
            })
        })
    }

    /// The address ranges of the functions that are filtered, in order.
    pub fn excluded(&self, selection: &dyn Selection) -> Vec<[u64; 2]> {
        let Ok(object) = object::File::parse(&*self.0) else { return Vec::new() };
        let list = |sources: Option<&Sources>| {
            let is_excluded = |symbol: &Symbol| {
                let place = sources.and_then(|sources| sources.function_at(symbol.start));
                selection.excludes(&names::describe(symbol.name, place.unwrap_or_default()))
            };
            Self::symbols(&object)
                .into_iter()
                .filter(is_excluded)
                .map(|it| [it.start, it.end])
                .collect()
        };
        // Whether a name is Fortran's shows only in its source file.
        match selection.needs_files()
            || object
                .imports()
                .is_ok_and(|all| all.iter().any(|it| it.name().starts_with(b"_gfortran_")))
        {
            true => Sources::with(&object, |sources| list(Some(sources))),
            false => list(None),
        }
    }
}
