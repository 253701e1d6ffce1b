//! Loads a library's plugins.
#![allow(unsafe_code)]

use std::fs::File;
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{Endianness, Object, ObjectSymbol, ReadCache};
use perfrig_sdk::wire::abi::{AbiHeaderRef, Connect, ModuleRef, SYMBOL_PREFIX};

const OTHER_ABI: &str = "it was built for another plugin interface; rebuild it with this SDK";

pub fn open(path: &Path) -> Result<Vec<Connect>, String> {
    let symbols = plugin_symbols(path)?;
    // Binding now makes a missing symbol an error here instead of a crash in mid-run.
    // SAFETY: the file is whole and says that it is a plugin. Its code is trusted from here on.
    let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }
        .map_err(|error| format!("it cannot be loaded ({error}); rebuild it on this system"))?;
    // Never unloaded: a plugin's threads may outlive its use.
    let library = Box::leak(Box::new(library));
    let connect = |symbol: &String| {
        // SAFETY: the symbol's address is taken as that of abi_stable's header. `upgrade` checks
        // the header's magic bytes and version before anything else is read.
        let header = unsafe { library.get::<AbiHeaderRef>(symbol.as_bytes()) }.ok()?;
        Some(header.upgrade().ok()?.init_root_module::<ModuleRef>().ok()?.connect())
    };
    symbols.iter().map(|symbol| connect(symbol).ok_or_else(|| OTHER_ABI.into())).collect()
}

/// Looks before loading: a cut file kills its loader with SIGBUS, and a foreign one runs its
/// constructors.
fn plugin_symbols(path: &Path) -> Result<Vec<String>, String> {
    const TRUNCATED: &str = "it is truncated or damaged; copy or build it again";
    let unreadable = |error| format!("it cannot be read: {error}");
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("it is not a file; remove it".into());
    }
    let cache = ReadCache::new(File::open(path).map_err(unreadable)?);
    if object::ReadRef::read_bytes_at(&cache, 0, 4) != Ok(&object::elf::ELFMAG) {
        return Err("it is not a shared library; remove it, or build it again".into());
    }
    let elf = ElfFile64::<Endianness, _>::parse(&cache).map_err(|_| TRUNCATED)?;
    let endian = elf.endian();
    let beyond_end = |(offset, size): (u64, u64)| offset.saturating_add(size) > metadata.len();
    let segments_are_cut =
        elf.elf_program_headers().iter().any(|segment| beyond_end(segment.file_range(endian)));
    // A copy that was given its full size first and then interrupted ends in zeros.
    let sections_are_lost =
        elf.elf_header().e_shoff(endian) != 0 && elf.dynamic_symbols().count() == 0;
    if segments_are_cut || sections_are_lost {
        return Err(TRUNCATED.into());
    }

    let mut symbols = Vec::new();
    for symbol in elf.dynamic_symbols().filter(|symbol| symbol.is_definition()) {
        let Some(name) = symbol.name().ok().filter(|name| name.starts_with(SYMBOL_PREFIX)) else {
            continue;
        };
        if (symbol.size() as usize) < size_of::<perfrig_sdk::wire::abi::LibHeader>() {
            return Err(OTHER_ABI.into());
        }
        symbols.push(name.to_owned());
    }
    if symbols.is_empty() {
        return Err("it is not a perfrig plugin; remove it, or add export_plugin! to it".into());
    }
    Ok(symbols)
}
