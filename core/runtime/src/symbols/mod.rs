//! From an address in a program's file to its function's name, source file and line.
#![allow(unsafe_code)]

mod names;
mod separate;
mod sources;
mod unnamed;

use std::fs::File;
use std::path::Path;

use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use perfrig_sdk::Instrumentation;

use self::names::Naming;
pub use self::names::Outlined;
use self::sources::Sources;
use crate::modules::Selection;
use crate::rank::RankRegion;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    /// Without the suffix of a compiler's copy.
    pub mangled_name: String,
    /// Empty if it is not known.
    pub file: String,
    pub line: Option<u32>,
    pub outlined: Option<Outlined>,
    /// Whether this is what GCC has split off from the function of that name.
    pub is_part: bool,
}

impl Function {
    /// With `is_parallel`, that of the OpenMP parallel region whose body it is.
    pub fn region(&self, is_parallel: bool) -> RankRegion {
        let Self { name, mangled_name, file, line, .. } = self.clone();
        let place = match (Path::new(&file).file_name(), line) {
            (Some(file), Some(line)) => format!("{}:{line}", file.display()),
            _ => name.clone(),
        };
        let function = |name: &str| RankRegion {
            mangled_name,
            ..RankRegion::named(name, "compiler", "function")
        };
        let region = match self.outlined {
            _ if is_parallel => {
                RankRegion::named(&format!("!$omp parallel @{place}"), "openmp", "parallel")
            }
            Some(_) => function(&format!("omp construct @{place}")),
            None => function(&name),
        };
        RankRegion { file, line, ..region }
    }
}

/// What a program's file was built with.
pub fn instrumentation(path: &Path) -> Instrumentation {
    let binary = File::open(path).ok().and_then(|file| Binary::read(&file));
    let Some(object) = binary.as_ref().and_then(|it| object::File::parse(&*it.0).ok()) else {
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
    let libraries =
        object.section_by_name(".dynstr").and_then(|it| it.data().ok()).unwrap_or_default();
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

pub struct Binary(Mmap);

impl Binary {
    fn read(file: &File) -> Option<Self> {
        // SAFETY: the bytes are only parsed. Linkers replace a file instead of changing it, and
        // the caller checks that this one has not changed so far.
        unsafe { Mmap::map(file) }.ok().map(Self)
    }

    /// The file at `path`, or else the one that its debug information was moved to.
    pub fn with_names(file: &File, path: &Path) -> Option<Self> {
        let own = Self::read(file)?;
        let object = object::File::parse(&*own.0).ok().filter(|it| !it.has_debug_symbols());
        object.and_then(|it| separate::find(&it, path)).or(Some(own))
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
                // What follows is a version.
                name: it.name().ok()?.split('@').next()?,
            };
            Some((it.is_local(), it.is_weak(), symbol))
        };
        let mut symbols: Vec<_> = functions.filter_map(symbol).collect();
        symbols.sort_unstable_by_key(|(is_local, is_weak, it)| {
            // People call `malloc`, not `__libc_malloc`.
            (it.start, *is_local, it.name.starts_with("__"), *is_weak, it.name)
        });
        symbols.dedup_by_key(|(_, _, it)| it.start);
        symbols.into_iter().map(|(_, _, symbol)| symbol).collect()
    }

    /// Gives `work` a way to look up addresses. With `true`, it wants the address's own line
    /// instead of its function's. Source files are slow to find.
    pub fn look_up<T>(
        &self,
        with_sources: bool,
        work: impl FnOnce(&dyn Fn(u64, bool) -> Option<Function>) -> T,
    ) -> T {
        let Ok(object) = object::File::parse(&*self.0) else { return work(&|_, _| None) };
        let (symbols, naming) = (Self::symbols(&object), naming(&object));
        let serve = |sources: &Sources| {
            work(&|address, own_line| {
                let after = symbols.partition_point(|symbol| symbol.start <= address);
                let symbol = symbols[..after].last().filter(|symbol| address < symbol.end)?;
                let is_inside = own_line && address != symbol.start;
                let place = if is_inside {
                    sources.line_of(address)
                } else {
                    sources.function_at(symbol.start)
                };
                Some(names::describe(symbol.name, naming, place.unwrap_or_default()))
            })
        };
        if with_sources { Sources::with(&object, serve) } else { serve(&Sources::NONE) }
    }

    /// The address ranges of the functions that are filtered, in order. `path` is the program's
    /// or library's own.
    pub(crate) fn excluded(&self, path: &Path, selection: &dyn Selection) -> Vec<[u64; 2]> {
        let Ok(object) = object::File::parse(&*self.0) else { return Vec::new() };
        let (symbols, naming) = (Self::symbols(&object), naming(&object));
        let list = |sources: Option<&Sources>| {
            let is_excluded = |symbol: &&Symbol| {
                let place = sources.and_then(|sources| sources.function_at(symbol.start));
                selection.excludes(&names::describe(symbol.name, naming, place.unwrap_or_default()))
            };
            let mut ranges = unnamed::excluded(&symbols, path, selection);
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
                .is_ok_and(|all| all.iter().any(|it| it.name().starts_with(b"_gfortran_")))
        {
            true => Sources::with(&object, |sources| list(Some(sources))),
            false => list(None),
        }
    }
}
