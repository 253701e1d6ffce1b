//! A program's or library's file.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use perfrig_sdk::Instrumentation;
use perfrig_sdk::account::Build;
use serde::{Deserialize, Serialize};

use crate::function::{Function, Lines, Selection};
use crate::names::{self, Naming};
use crate::sources::Sources;
use crate::{separate, unnamed};

/// Tells a file from one that has taken its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stamp(u64, u64, u64, i64, i64);

impl Stamp {
    pub fn of(file: &File) -> Option<Self> {
        let status = file.metadata().ok()?;
        Some(Self(status.dev(), status.ino(), status.size(), status.mtime(), status.mtime_nsec()))
    }
}

/// What a program's file was built with.
pub fn instrumentation(path: &Path) -> Instrumentation {
    let binary = File::open(path).ok().and_then(|file| Binary::read(&file));
    let Some(object) = binary.as_ref().and_then(|binary| object::File::parse(&*binary.0).ok())
    else {
        return Instrumentation::None;
    };
    // A plain program may have stubs of Score-P's user interface, or weak references to it.
    let is_measurement = |symbol: object::Symbol| {
        symbol.is_definition()
            && matches!(symbol.name(), Ok("SCOREP_InitMeasurement" | "scorep_subsystems"))
    };
    let is_library = |name: &[u8]| {
        name.starts_with(b"libscorep_measurement") || name.starts_with(b"libscorep_adapter_")
    };
    let libraries = object
        .section_by_name(".dynstr")
        .and_then(|section| section.data().ok())
        .unwrap_or_default();
    if object.section_by_name(".note.perfrig").is_some() {
        Instrumentation::Perfrig
    } else if libraries.split(|byte| *byte == 0).any(is_library)
        || object.dynamic_symbols().chain(object.symbols()).any(is_measurement)
    {
        Instrumentation::ScoreP
    } else {
        Instrumentation::None
    }
}

fn naming(object: &object::File) -> Naming {
    let sections = [".go.buildinfo", ".gopclntab", ".go_export"];
    let is_go = sections.iter().any(|name| object.section_by_name(name).is_some());
    if is_go { Naming::Go } else { Naming::Other }
}

struct Symbol<'a> {
    start: u64,
    end: u64,
    name: &'a str,
}

pub struct Lookup<'a, 'data> {
    symbols: &'a [Symbol<'a>],
    naming: Naming,
    sources: &'a Sources<'data>,
}

impl Lookup<'_, '_> {
    /// With `own_line`, it has the address's line instead of the one at which it is defined.
    pub fn function(&self, address: u64, own_line: bool) -> Option<Function> {
        let after = self.symbols.partition_point(|symbol| symbol.start <= address);
        let symbol = self.symbols[..after].last().filter(|symbol| address < symbol.end)?;
        let place = match own_line && address != symbol.start {
            true => self.sources.line_of(address),
            false => self.sources.function_at(symbol.start),
        };
        Some(names::describe(symbol.name, self.naming, place.unwrap_or_default()))
    }

    /// The addresses of the function that begins at `start`.
    pub fn extent(&self, start: u64) -> Option<Range<u64>> {
        let at = self.symbols.binary_search_by_key(&start, |symbol| symbol.start).ok()?;
        Some(start..self.symbols[at].end)
    }

    /// The innermost file and line of an instruction.
    pub fn line(&self, address: u64) -> Option<(String, u32)> {
        let place = self.sources.line_of(address)?;
        Some((place.file, place.line.filter(|line| *line > 0)?))
    }

    /// How the code at an address was compiled. It has no module yet.
    pub fn build(&self, address: u64) -> Build {
        let (mut build, unit) = (Build::default(), self.sources.unit(address));
        let (source, producer) = unit.unwrap_or_default();
        // Link-time optimisation makes units that have no file.
        build.source = if source.ends_with("<artificial>") { String::new() } else { source };
        build.flags = crate::loops::flags(&producer);
        build
    }

    /// For an instruction of `function`.
    pub fn lines(&self, address: u64, function: &Function) -> Lines {
        let mut levels = self.sources.levels(address).into_iter().rev().peekable();
        // A line of another file, as from Fortran's `include`, counts as inlined.
        let own =
            levels.next_if(|level| level.at.file == function.file || level.at.file.is_empty());
        let inlined = levels.map(|level| {
            let mut inlined = names::describe(&level.name, self.naming, level.defined);
            inlined.line.take_if(|_| inlined.file != level.at.file);
            (Function { file: level.at.file, outlined: None, ..inlined }, level.at.line)
        });
        Lines { line: own.and_then(|level| level.at.line), inlined: inlined.collect() }
    }
}

pub struct Binary(Mmap);

impl Binary {
    fn read(file: &File) -> Option<Self> {
        // SAFETY: the bytes are only parsed. Linkers replace a file instead of changing it, and
        // the caller checks that this one has not changed so far.
        unsafe { Mmap::map(file) }.ok().map(Self)
    }

    /// Lends the file's bytes. Only those that are looked at are read.
    pub fn with_bytes<T>(file: &File, work: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        work(&Self::read(file)?.0)
    }

    /// The file at `path`, or else the one that its debug information was moved to.
    pub fn with_names(file: &File, path: &Path) -> Option<Self> {
        let own = Self::read(file)?;
        let object = object::File::parse(&*own.0).ok().filter(|object| !object.has_debug_symbols());
        object
            .and_then(|object| separate::find(&object, path, Self::read, |binary| &binary.0))
            .or(Some(own))
    }

    /// Ordered by address, and one for each. Only those that hold one of the `wanted` addresses,
    /// which are in order, since reading and sorting all names is most of a look-up's cost.
    fn symbols<'a>(object: &object::File<'a>, wanted: Option<&[u64]>) -> Vec<Symbol<'a>> {
        let all = object.symbols().chain(object.dynamic_symbols());
        let holds = |symbol: &object::Symbol, wanted: &[u64]| {
            let next = wanted.get(wanted.partition_point(|address| *address < symbol.address()));
            next.is_some_and(|address| address - symbol.address() < symbol.size())
        };
        let all = all.filter(|symbol| wanted.is_none_or(|wanted| holds(symbol, wanted)));
        let functions = all.filter(|symbol| {
            symbol.kind() == SymbolKind::Text && symbol.is_definition() && symbol.size() > 0
        });
        let symbol = |entry: object::Symbol<'a, '_>| {
            let symbol = Symbol {
                start: entry.address(),
                end: entry.address().saturating_add(entry.size()),
                // What follows is a version.
                name: entry.name().ok()?.split('@').next()?,
            };
            Some((entry.is_local(), entry.is_weak(), symbol))
        };
        let mut symbols: Vec<_> = functions.filter_map(symbol).collect();
        symbols.sort_unstable_by_key(|(is_local, is_weak, entry)| {
            // People call `malloc`, not `__libc_malloc`.
            (entry.start, *is_local, entry.name.starts_with("__"), *is_weak, entry.name)
        });
        symbols.dedup_by_key(|(_, _, symbol)| symbol.start);
        symbols.into_iter().map(|(_, _, symbol)| symbol).collect()
    }

    /// Gives `work` a way to look up the functions at `addresses`, which finds nothing without a
    /// `binary`. Source files are slow to find.
    pub fn look_up<T>(
        binary: Option<&Self>,
        mut addresses: Vec<u64>,
        with_sources: bool,
        work: impl FnOnce(&Lookup) -> T,
    ) -> T {
        let object = binary.and_then(|binary| object::File::parse(&*binary.0).ok());
        addresses.sort_unstable();
        let symbols = object
            .as_ref()
            .map(|object| Self::symbols(object, Some(&addresses)))
            .unwrap_or_default();
        let naming = object.as_ref().map_or(Naming::Other, naming);
        let serve = |sources: &Sources| work(&Lookup { symbols: &symbols, naming, sources });
        match object.as_ref().filter(|_| with_sources) {
            Some(object) => Sources::with(object, serve),
            None => serve(&Sources::NONE),
        }
    }

    /// The functions of a file for whose symbols `test` gives something.
    pub fn functions<T>(file: &File, test: impl Fn(&str) -> Option<T>) -> Vec<(Range<u64>, T)> {
        let binary = Self::read(file);
        let object = binary.as_ref().and_then(|binary| object::File::parse(&*binary.0).ok());
        let all = object.iter().flat_map(|object| object.symbols().chain(object.dynamic_symbols()));
        let found = |symbol: object::Symbol| {
            let range = symbol.address()..symbol.address().saturating_add(symbol.size());
            Some((range, test(symbol.name().ok()?)?))
        };
        all.filter(|symbol| symbol.kind() == SymbolKind::Text).filter_map(found).collect()
    }

    pub fn section(file: &File, name: &str) -> Option<Vec<u8>> {
        Self::with_bytes(file, |bytes| {
            Some(object::File::parse(bytes).ok()?.section_by_name(name)?.data().ok()?.to_vec())
        })
    }

    /// The address that a file gives to its variable of that name.
    pub fn variable(file: &File, name: &str) -> Option<u64> {
        let binary = Self::read(file)?;
        let object = object::File::parse(&*binary.0).ok()?;
        let is_it = |symbol: &object::Symbol| {
            symbol.kind() == SymbolKind::Data && symbol.is_definition() && symbol.name() == Ok(name)
        };
        object.dynamic_symbols().chain(object.symbols()).find(is_it).map(|it| it.address())
    }

    /// The names of the variables that hold these addresses.
    pub fn variables(&self, addresses: &BTreeSet<u64>) -> BTreeMap<u64, String> {
        let Ok(object) = object::File::parse(&*self.0) else { return BTreeMap::new() };
        let mut names = BTreeMap::new();
        for symbol in object.symbols().chain(object.dynamic_symbols()) {
            let range = symbol.address()..symbol.address().saturating_add(symbol.size());
            for address in addresses.range(range).filter(|_| symbol.kind() == SymbolKind::Data) {
                let name = symbol.name().unwrap_or_default().split('@').next().unwrap_or_default();
                names.insert(
                    *address,
                    names::describe(name, Naming::Other, Default::default()).name,
                );
            }
        }
        names
    }

    /// The address ranges of the functions that are filtered, in order. `path` is the program's
    /// or library's own.
    pub fn excluded(&self, path: &Path, selection: &dyn Selection) -> Vec<[u64; 2]> {
        let Ok(object) = object::File::parse(&*self.0) else { return Vec::new() };
        let (symbols, naming) = (Self::symbols(&object, None), naming(&object));
        let ranges: Vec<_> = symbols.iter().map(|symbol| symbol.start..symbol.end).collect();
        let list = |sources: Option<&Sources>| {
            let is_excluded = |symbol: &&Symbol| {
                let place = sources.and_then(|sources| sources.function_at(symbol.start));
                selection.excludes(&names::describe(symbol.name, naming, place.unwrap_or_default()))
            };
            let mut ranges = unnamed::excluded(&ranges, path, selection);
            ranges.extend(
                symbols.iter().filter(is_excluded).map(|symbol| [symbol.start, symbol.end]),
            );
            ranges.sort_unstable();
            ranges
        };
        // Whether a name is Fortran's shows only in its source file.
        match selection.needs_files()
            || object
                .imports()
                .is_ok_and(|all| all.iter().any(|import| import.name().starts_with(b"_gfortran_")))
        {
            true => Sources::with(&object, |sources| list(Some(sources))),
            false => list(None),
        }
    }
}
