//! The files that the dynamic linker has loaded, as their ELF tables describe them.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::ptr::null;
use core::slice::from_raw_parts;

use crate::sys;

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_NOTE: u32 = 4;
const PT_GNU_RELRO: u32 = 0x6474_e552;
const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const RTLD_LAZY_NOLOAD: c_int = 5;
const RTLD_DL_SYMENT: c_int = 1;
/// `GLOB_DAT` and `JMP_SLOT`.
const SLOT_RELOCATIONS: [u32; 2] = if cfg!(target_arch = "x86_64") {
    [6, 7]
} else if cfg!(target_arch = "aarch64") {
    [1025, 1026]
} else if cfg!(all(target_arch = "powerpc64", target_endian = "little")) {
    [20, 21]
} else {
    [u32::MAX; 2]
};

#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    physical_address: u64,
    file_size: u64,
    size: u64,
    alignment: u64,
}

#[repr(C)]
struct Symbol {
    name: u32,
    info: u16,
    section: u16,
    value: u64,
    size: u64,
}

#[repr(C)]
struct Relocation {
    address: u64,
    info: u64,
    addend: u64,
}

/// The start of `struct dl_phdr_info`. It is valid while the dynamic linker runs constructors.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Object {
    pub bias: u64,
    name: *const c_char,
    segments: *const Segment,
    segment_count: u16,
    /// How many objects have been loaded so far.
    pub loads: u64,
}

/// Where an object keeps the address of a function that it calls.
pub struct Import {
    pub name: &'static CStr,
    /// Whether the object has a definition of its own, which others may override.
    pub is_defined: bool,
    pub slot: u64,
}

impl Import {
    /// Where the slot leads now.
    pub fn address(&self) -> u64 {
        // SAFETY: the slot is an aligned word of the object's.
        unsafe { (self.slot as *const u64).read_volatile() }
    }
}

#[repr(C)]
struct Search {
    /// Or the address to look for.
    to_skip: usize,
    found: Object,
}

type Visitor = extern "C" fn(&Object, usize, &mut Search) -> c_int;

unsafe extern "C" {
    safe fn dl_iterate_phdr(visit: Visitor, search: &mut Search) -> c_int;
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlclose(handle: *mut c_void) -> c_int;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> u64;
    fn dladdr1(address: u64, info: *mut [u64; 4], symbol: *mut *const Symbol, what: c_int)
    -> c_int;
}

impl Object {
    /// One by one, since `dlsym` inside the callback could deadlock with another thread's `dlopen`.
    pub fn all() -> impl Iterator<Item = Self> {
        extern "C" fn visit(object: &Object, _: usize, search: &mut Search) -> c_int {
            let is_wanted = search.to_skip == 0;
            *search = Search { to_skip: search.to_skip.wrapping_sub(1), found: *object };
            is_wanted.into()
        }
        let none = Self { bias: 0, name: null(), segments: null(), segment_count: 0, loads: 0 };
        (0..).map_while(move |to_skip| {
            let mut search = Search { to_skip, found: none };
            (dl_iterate_phdr(visit, &mut search) != 0).then_some(search.found)
        })
    }

    pub fn holding(address: u64) -> Option<Self> {
        extern "C" fn visit(object: &Object, _: usize, search: &mut Search) -> c_int {
            search.found = *object;
            object.range().contains(&(search.to_skip as u64)).into()
        }
        let mut search = Search { to_skip: address as usize, found: Self::all().next()? };
        (dl_iterate_phdr(visit, &mut search) != 0).then_some(search.found)
    }

    /// Empty for the program.
    pub fn name(&self) -> &CStr {
        // SAFETY: the dynamic linker gives a C string.
        unsafe { CStr::from_ptr(self.name) }
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<u64>> {
        // SAFETY: the dynamic linker gives that many.
        let segments = unsafe { from_raw_parts(self.segments, self.segment_count.into()) };
        segments.iter().filter(move |segment| segment.kind == kind).map(|segment| {
            let start = self.bias.wrapping_add(segment.address);
            start..start + segment.size
        })
    }

    pub fn range(&self) -> Range<u64> {
        let join = |a: Range<u64>, b: Range<u64>| a.start.min(b.start)..a.end.max(b.end);
        self.segments(PT_LOAD).reduce(join).unwrap_or(0..0)
    }

    /// All its notes, among which is the build id if it has one.
    pub fn build_id(&self) -> impl Iterator<Item = &u8> {
        let loaded = self.range();
        let notes = self
            .segments(PT_NOTE)
            .filter(move |note| note.start > loaded.start && note.end <= loaded.end);
        // SAFETY: the segment is loaded.
        notes.flat_map(|note| unsafe {
            from_raw_parts(note.start as *const u8, (note.end - note.start) as usize)
        })
    }

    fn dynamic(&self, tag: u64) -> Option<u64> {
        let table = self.segments(PT_DYNAMIC).next()?;
        // SAFETY: the segment is loaded, and made of such pairs.
        let entries = unsafe {
            from_raw_parts(table.start as *const [u64; 2], (table.end - table.start) as usize / 16)
        };
        let [_, value] =
            entries.iter().take_while(|[own, _]| *own != 0).find(|[own, _]| *own == tag)?;
        Some(*value)
    }

    /// The dynamic linker has added the bias to most of these, but not to the vDSO's.
    fn table(&self, tag: u64) -> Option<u64> {
        let address = self.dynamic(tag)?;
        Some(if self.range().contains(&address) {
            address
        } else {
            address.wrapping_add(self.bias)
        })
    }

    pub fn imports(&self) -> impl Iterator<Item = Import> {
        let names = self.table(DT_SYMTAB).zip(self.table(DT_STRTAB));
        let tables = [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)].into_iter();
        let tables = tables.filter_map(|(start, size)| self.table(start).zip(self.dynamic(size)));
        // SAFETY: the dynamic linker has just used the same tables.
        let relocations = tables.flat_map(|(start, size)| unsafe {
            from_raw_parts(start as *const Relocation, size as usize / size_of::<Relocation>())
        });
        let slots = relocations
            .filter(|entry| SLOT_RELOCATIONS.contains(&(entry.info as u32)) && entry.addend == 0);
        slots.filter_map(move |relocation| {
            let (symbols, strings) = names?;
            // SAFETY: as above.
            let (symbol, name) = unsafe {
                let symbol = &*(symbols as *const Symbol).add((relocation.info >> 32) as usize);
                (symbol, CStr::from_ptr((strings + u64::from(symbol.name)) as *const c_char))
            };
            let slot = self.bias.wrapping_add(relocation.address);
            Some(Import { name, is_defined: symbol.section != 0, slot })
        })
    }

    /// Whether the slot leads to neither `function` nor a stub, which is the object's or the program's.
    pub fn binds_elsewhere(&self, import: &Import, function: u64) -> bool {
        let now = import.address();
        let is_stub = |object: Self| object.range().contains(&now);
        now != function && now != 0 && !is_stub(*self) && !Self::all().next().is_some_and(is_stub)
    }

    /// Has the object call `function` instead.
    pub fn redirect(&self, import: &Import, function: u64) {
        let size = sys::page_size();
        let page = import.slot & !(size - 1);
        let is_sealed = self
            .segments(PT_GNU_RELRO)
            .any(|sealed| sealed.start < page + size && page + size <= sealed.end);
        // SAFETY: the slot is an aligned word that the dynamic linker writes too, and the page
        // gets back the protection that it had.
        unsafe {
            let slot = core::sync::atomic::AtomicU64::from_ptr(import.slot as *mut u64);
            let order = core::sync::atomic::Ordering::SeqCst;
            if slot.load(order) == function {
                return;
            }
            if !is_sealed || sys::mprotect(page, size, sys::PROT_READ | sys::PROT_WRITE) == 0 {
                slot.store(function, order);
            }
            if is_sealed {
                sys::mprotect(page, size, sys::PROT_READ);
            }
        }
    }

    /// Has the dynamic linker give `function` from now on for the object's own that is at `real`.
    pub fn export_instead(&self, real: u64, function: u64) -> Option<()> {
        let value = &raw const symbol_at(real)?.value as u64;
        // SAFETY: the dynamic linker gives that many.
        let segments = unsafe { from_raw_parts(self.segments, self.segment_count.into()) };
        let offset = value.wrapping_sub(self.bias);
        let holds = |it: &&Segment| it.kind == PT_LOAD && offset.wrapping_sub(it.address) < it.size;
        // ELF has the bits for reading and for executing the other way round.
        let flags = segments.iter().find(holds)?.flags as c_int;
        let access = (flags >> 2 & 1) | (flags & 2) | (flags & 1) << 2;
        let (size, page) = (sys::page_size(), value & !(sys::page_size() - 1));
        // SAFETY: it is an aligned word of the table of symbols, whose page loses no access.
        unsafe {
            (sys::mprotect(page, size, access | sys::PROT_WRITE) == 0).then_some(())?;
            (value as *mut u64).write_volatile(function.wrapping_sub(self.bias));
            sys::mprotect(page, size, access);
        }
        Some(())
    }

    /// What the name means to this object.
    pub fn resolve(&self, name: &CStr) -> Option<u64> {
        // SAFETY: a null handle stands for the global scope.
        match unsafe { dlsym(core::ptr::null_mut(), name.as_ptr()) } {
            0 => self.find_from_here(name),
            address if is_definition(address) => Some(address),
            _ => Self::all().skip(1).find_map(|object| object.find_from_here(name)),
        }
    }

    /// Its own definition, or that of a library which it needs.
    pub fn find_from_here(&self, name: &CStr) -> Option<u64> {
        // SAFETY: this only takes and returns a reference to what is loaded.
        let address = unsafe {
            let handle = dlopen(self.name, RTLD_LAZY_NOLOAD).as_mut()?;
            let address = dlsym(handle, name.as_ptr());
            dlclose(handle);
            address
        };
        (address != 0 && is_definition(address)).then_some(address)
    }
}

/// If a program that is not position-independent takes a function's address, `dlsym` gives the
/// program's own stub, which would lead back to us.
fn is_definition(address: u64) -> bool {
    if !Object::all().next().is_some_and(|program| program.range().contains(&address)) {
        return true;
    }
    symbol_at(address).is_some_and(|symbol| symbol.section != 0)
}

fn symbol_at(address: u64) -> Option<&'static Symbol> {
    let mut symbol = null();
    // SAFETY: a `Dl_info` is four words, and the symbol is null or in a loaded table.
    unsafe {
        dladdr1(address, &mut [0; 4], &mut symbol, RTLD_DL_SYMENT);
        symbol.as_ref()
    }
}
