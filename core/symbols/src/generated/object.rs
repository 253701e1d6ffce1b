//! An ELF object that LLVM has loaded, and keeps in memory for debuggers. Its sections have the
//! addresses at which they lie in the process.

use std::ops::Range;

use object::{
    Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionKind, SymbolKind,
};

use super::names::{Described, PARALLEL_LOOP, describe};
use crate::function::Lines;
use crate::sources::Sources;

pub struct LoadedObject {
    /// Where its code lies.
    pub code: Vec<Range<u64>>,
    /// Where its unwind table lies. Only the process's copy of that is relocated.
    pub eh_frame: Option<Range<u64>>,
    functions: Vec<(Range<u64>, String)>,
    /// The function that it was compiled for. The others are copies of what that calls.
    subject: Option<String>,
    /// The whole of it, relocated, if it has debug information.
    debug: Option<Vec<u8>>,
}

fn address_of(object: &object::File, symbol: &object::Symbol) -> Option<u64> {
    let section = object.section_by_index(symbol.section_index()?).ok()?;
    section.address().checked_add(symbol.address())
}

/// A copy in which the debug information has its addresses and offsets filled in.
fn relocated(object: &object::File, bytes: &[u8]) -> Option<Vec<u8>> {
    let mut copy = bytes.to_vec();
    let is_debug = |it: &object::Section| it.name().is_ok_and(|name| name.starts_with(".debug_"));
    for section in object.sections().filter(is_debug) {
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            let target = address_of(object, &object.symbol_by_index(index).ok()?);
            let Some(target) = target.filter(|_| relocation.kind() == RelocationKind::Absolute)
            else {
                continue;
            };
            let value = target.wrapping_add_signed(relocation.addend()).to_le_bytes();
            let value = value.get(..usize::from(relocation.size() / 8))?;
            let place = usize::try_from(section.file_range()?.0.checked_add(offset)?).ok()?;
            copy.get_mut(place..)?.get_mut(..value.len())?.copy_from_slice(value);
        }
    }
    Some(copy)
}

impl LoadedObject {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let object = object::File::parse(bytes).ok()?;
        if object.kind() != object::ObjectKind::Relocatable || !object.is_little_endian() {
            return None;
        }
        let range = |start: u64, size| Some(start..start.checked_add(size)?);
        let placed = |section: object::Section| {
            range(section.address(), section.size()).filter(|it| it.start > 0 && !it.is_empty())
        };
        let code = object.sections().filter(|section| section.kind() == SectionKind::Text);
        let symbols = || object.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
        let function = |symbol: object::Symbol| {
            Some((range(address_of(&object, &symbol)?, symbol.size())?, symbol.name().ok()?.into()))
        };
        let mut strong = symbols().filter(|it| it.is_definition() && !it.is_weak());
        Some(Self {
            code: code.filter_map(placed).collect(),
            eh_frame: object.section_by_name(".eh_frame").and_then(placed),
            functions: symbols().filter_map(function).collect(),
            subject: strong.find_map(|symbol| Some(describe(symbol.name().ok()?).function.name)),
            debug: object.has_debug_symbols().then(|| relocated(&object, bytes)).flatten(),
        })
    }

    pub fn bytes(&self) -> usize {
        let names: usize = self.functions.iter().map(|(_, name)| 48 + name.len()).sum();
        let table = self.eh_frame.as_ref().map_or(0, |it| (it.end - it.start).min(1 << 30));
        256 + names + table as usize + self.debug.as_ref().map_or(0, Vec::len)
    }

    /// The function in which the parallel loop of that name stands, if this is the first object
    /// that tells one.
    fn holder_of(&self, name: &str) -> Option<&str> {
        let subject = self.subject.as_deref().filter(|it| !it.starts_with(PARALLEL_LOOP))?;
        let id = name.strip_prefix(PARALLEL_LOOP)?;
        self.functions.iter().any(|(_, symbol)| symbol.contains(id)).then_some(subject)
    }

    pub fn start_of(&self, address: u64) -> Option<u64> {
        self.functions.iter().find(|(range, _)| range.contains(&address)).map(|it| it.0.start)
    }

    /// `all` are the process's objects, the oldest first.
    pub fn at<'a>(
        &self,
        address: u64,
        mut all: impl Iterator<Item = &'a Self>,
    ) -> Option<(Described, Lines)> {
        let (range, symbol) = self.functions.iter().find(|(range, _)| range.contains(&address))?;
        let (mut described, mut lines) = (describe(symbol), Lines::default());
        let function = &mut described.function;
        if function.name.starts_with(PARALLEL_LOOP) {
            let holder = all.find_map(|object| object.holder_of(&function.name));
            function.name =
                holder.map_or("parallel loop".into(), |it| format!("parallel loop in {it}"));
            function.mangled_name = function.name.clone();
        }
        if let Some(object) = self.debug.as_deref().and_then(|it| object::File::parse(it).ok()) {
            Sources::with(&object, |sources| {
                // Numba gives what it makes up a file such as `<string>`.
                let defined = sources.function_at(range.start).filter(|it| !it.file.ends_with('>'));
                let Some(defined) = defined else { return };
                (function.file, function.line) = (defined.file, defined.line.filter(|it| *it > 0));
                let outermost = sources.levels(address).pop().map(|level| level.at);
                lines.line = outermost.filter(|at| at.file == function.file).and_then(|at| at.line);
            });
        }
        Some((described, lines))
    }
}
