//! The files that samples have fallen into.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::{Object, ObjectSection, ObjectSegment, ReadCache};
use perfrig_symbols::instructions::{BEFORE, Before, before, jumps_to};
use perfrig_symbols::{Binary, Stamp};
use rustix::fs::{MemfdFlags, OFlags, memfd_create};
use rustix::time::ClockId;

use super::space::{Origin, Space};
use crate::kernel::nanoseconds;
use crate::library::{Library, Primitive};
use crate::python::{PythonBinary, is_python_file};
use perfrig_symbols::unwind::{Section, Table};

const VDSO: &str = "[vdso]";
/// A script may delete a program after running it. This many fit the usual limit of descriptors.
const KEPT_OPEN: usize = 128;
/// Past this, the tables of programs that have ended make room.
const MOST_TABLE_BYTES: usize = 256 << 20;
const SEARCHED_FOR_JUMPS: usize = 2048;
const MOST_INSTRUCTIONS: usize = 1 << 14;

#[derive(Default)]
pub struct Module {
    pub path: PathBuf,
    pub library: Library,
    /// Whether it is a program that loads libraries.
    pub has_interpreter: bool,
    pub entry_point: u64,
    pub python: Option<PythonBinary>,
    /// Whether all of its code is CPython's.
    pub is_python_file: bool,
    /// `None` if the file could not be opened, or for code that has none.
    stamp: Option<Stamp>,
    file: Option<Arc<File>>,
    /// Ranges of the file, each with its address.
    segments: Vec<(Range<u64>, u64)>,
    /// The address past its last variable.
    end: u64,
    /// The linker's jumps to other files.
    stubs: Vec<Range<u64>>,
    pub table: Option<Table>,
    is_loaded: bool,
    primitives: Option<Vec<(Range<u64>, Primitive)>>,
    /// By the offset of an instruction's last byte.
    instructions: HashMap<u64, Before>,
}

#[derive(Default)]
pub struct Modules {
    pub list: Vec<Module>,
    pub finds_python: bool,
    numbers: HashMap<(PathBuf, Option<Stamp>), u32>,
    table_bytes: usize,
}

fn open_regular(path: &Path) -> Option<File> {
    let file =
        File::from(rustix::fs::open(path, OFlags::NONBLOCK | OFlags::CLOEXEC, 0.into()).ok()?);
    file.metadata().ok()?.is_file().then_some(file)
}

/// The kernel gives every process the same one.
fn copy_vdso() -> Option<File> {
    let range = Space::of(std::process::id(), 0)?.range_of(VDSO)?;
    let mut bytes = vec![0; (range.end - range.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, range.start).ok()?;
    let mut file = File::from(memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
    file.write_all(&bytes).ok().map(|()| file)
}

/// What perfrig loads into a program is in no directory, but among this process's descriptors.
fn open_lent(origin: &Origin) -> Option<File> {
    let is_it = |path: &PathBuf| {
        path.read_link().is_ok_and(|target| Library::of(&target) == Library::Perfrig)
            && path.metadata().is_ok_and(|file| file.ino() == origin.inode)
    };
    let descriptors = perfrig_machine::entries("/proc/self/fd");
    open_regular(&descriptors.into_iter().map(|(_, path)| path).find(is_it)?)
}

/// `None` rather than another file that has taken the name.
fn open(origin: &Origin, pid: u32) -> Option<File> {
    if Library::of(&origin.path) == Library::Perfrig {
        return open_lent(origin);
    }
    let within_root = origin.path.strip_prefix("/").ok()?;
    // The process may be in a container.
    let seen_by_process = open_regular(&Path::new(&format!("/proc/{pid}/root")).join(within_root));
    let is_alive = seen_by_process.is_some();
    let is_the_one = |file: &File| {
        let Ok(metadata) = file.metadata() else { return false };
        let age = nanoseconds(ClockId::Monotonic).saturating_sub(origin.time);
        let mapped = nanoseconds(ClockId::Realtime).saturating_sub(age);
        // Some file systems tell the kernel one inode and `stat` another; and inodes are reused.
        (is_alive && metadata.ino() == origin.inode)
            || i128::from(metadata.ctime()) * 1_000_000_000 + i128::from(metadata.ctime_nsec())
                <= mapped.into()
    };
    let program = || {
        let file = open_regular(format!("/proc/{pid}/exe").as_ref())?;
        (file.metadata().ok()?.ino() == origin.inode).then_some(file)
    };
    seen_by_process.or_else(|| open_regular(&origin.path)).filter(is_the_one).or_else(program)
}

impl Module {
    /// `None` if it is gone or has changed.
    pub fn file(&self) -> Option<Arc<File>> {
        let file = self.file.clone().or_else(|| open_regular(&self.path).map(Arc::new))?;
        (Stamp::of(&file)? == self.stamp?).then_some(file)
    }

    /// The address that the file itself gives to an offset.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (range, address) = self.segments.iter().find(|segment| segment.0.contains(&offset))?;
        Some(address.wrapping_add(offset - range.start))
    }

    /// The address that is a distance past the code at an offset, if the file reaches so far.
    pub fn data_address(&self, [offset, distance]: [u64; 2]) -> Option<u64> {
        // A mapping begins with the page that holds its segment's start.
        let (range, address) = self.segments.iter().rfind(|(range, _)| {
            (range.start & !(rustix::param::page_size() as u64 - 1)..range.end).contains(&offset)
        })?;
        let code = address.wrapping_add(offset.wrapping_sub(range.start));
        code.checked_add(distance).filter(|address| *address < self.end)
    }

    pub fn is_stub(&self, address: u64) -> bool {
        self.stubs.iter().any(|stub| stub.contains(&address))
    }

    /// The instruction whose last byte is at `offset`.
    pub fn instruction_up_to(&mut self, offset: u64) -> Option<Before> {
        if let Some(known) = self.instructions.get(&offset) {
            return Some(*known);
        } else if self.instructions.len() >= MOST_INSTRUCTIONS {
            self.instructions.clear();
        }
        let mut bytes = [0; BEFORE];
        self.file()?.read_exact_at(&mut bytes, offset.checked_sub(BEFORE as u64 - 1)?).ok()?;
        let found = before(bytes, self.address_of(offset)?.wrapping_add(1));
        Some(*self.instructions.entry(offset).or_insert(found))
    }

    /// The function that this instruction calls. `None` unless it is a direct call within this file.
    pub fn called_at(&mut self, offset: u64) -> Option<u64> {
        let Before::CallOf(target) = self.instruction_up_to(offset)? else { return None };
        let is_function = self.table.as_mut()?.rule(target)?.0.function == target;
        (is_function && !self.is_stub(target)).then_some(target)
    }

    /// Whether the function at `start` ends in a tail call of the one at `target`.
    pub fn jumps(&mut self, start: u64, target: u64) -> Option<bool> {
        let offset_of = |(range, address): &(Range<u64>, u64)| {
            Some(range.start.checked_add(start.checked_sub(*address)?)?)
                .filter(|at| *at < range.end)
        };
        let mut code = [0; SEARCHED_FOR_JUMPS];
        let length =
            self.file()?.read_at(&mut code, self.segments.iter().find_map(offset_of)?).ok()?;
        let table = self.table.as_mut()?;
        let is_inside = |at| table.rule(at).is_some_and(|(rule, _)| rule.function == start);
        Some(jumps_to(&code[..length], start, target).any(is_inside))
    }

    pub fn primitive_at(&mut self, address: u64) -> Option<Primitive> {
        if self.primitives.is_none() {
            let found = self.file().map(|file| Binary::functions(&file, Primitive::of));
            self.primitives = Some(found.unwrap_or_default());
        }
        let mut all = self.primitives.iter().flatten();
        all.find(|(range, _)| range.contains(&address)).map(|(_, primitive)| *primitive)
    }

    fn load(&mut self, file: &File) -> Option<()> {
        let reader = ReadCache::new(file);
        let object = object::File::parse(&reader).ok()?;
        let placed =
            |(offset, size): (u64, u64), address| (offset..offset.saturating_add(size), address);
        self.segments = object
            .segments()
            .map(|segment| placed(segment.file_range(), segment.address()))
            .collect();
        let ends =
            object.segments().map(|segment| segment.address().saturating_add(segment.size()));
        self.end = ends.max().unwrap_or(0);
        let stubs = [".plt", ".plt.sec", ".plt.got"]
            .into_iter()
            .filter_map(|name| object.section_by_name(name));
        self.stubs =
            stubs.map(|stub| stub.address()..stub.address().saturating_add(stub.size())).collect();
        self.has_interpreter = object.section_by_name(".interp").is_some();
        self.entry_point = object.entry();
        let file_size = file.metadata().ok()?.len();
        let copy = |name| -> Option<Section> {
            let section = object.section_by_name(name)?;
            let (offset, size) = section.file_range().filter(|range| range.1 <= file_size)?;
            let mut bytes = vec![0; size as usize];
            file.read_exact_at(&mut bytes, offset).ok().map(|()| (section.address(), bytes))
        };
        self.table =
            Some(Table::new(copy(".eh_frame").filter(|_| object.is_64())?, copy(".eh_frame_hdr")));
        Some(())
    }
}

impl Modules {
    /// Reads the file when it is first needed.
    pub fn of(&mut self, origin: &Origin, pid: u32) -> (u32, &mut Module) {
        let number = *origin.module.get_or_init(|| self.add(origin, pid));
        if !self.list[number as usize].is_loaded {
            self.load(number, self.list[number as usize].file().as_deref());
        }
        (number, &mut self.list[number as usize])
    }

    fn add(&mut self, origin: &Origin, pid: u32) -> u32 {
        let is_vdso = origin.path.as_os_str() == VDSO;
        let file = if is_vdso { None } else { open(origin, pid) };
        let key = (origin.path.clone(), file.as_ref().and_then(Stamp::of));
        if let Some(number) = self.numbers.get(&key) {
            return *number;
        }
        let (number, file) = (self.list.len() as u32, if is_vdso { copy_vdso() } else { file });
        self.numbers.insert(key, number);
        let stamp = file.as_ref().and_then(Stamp::of);
        let (path, library) = (origin.path.clone(), Library::of(&origin.path));
        self.list.push(Module { path, library, stamp, ..Module::default() });
        self.load(number, file.as_ref());
        let module = &mut self.list[number as usize];
        // Searching every library would be slow.
        let may_be_python =
            module.library == Library::Other && !module.path.to_string_lossy().contains(".so");
        module.is_python_file = is_python_file(&module.path);
        module.python = (file.as_ref())
            .filter(|_| self.finds_python && (may_be_python || module.is_python_file))
            .and_then(|file| Binary::with_bytes(file, PythonBinary::find));
        self.list[number as usize].file =
            file.filter(|_| is_vdso || self.list.len() <= KEPT_OPEN).map(Arc::new);
        number
    }

    fn load(&mut self, number: u32, file: Option<&File>) {
        let module = &mut self.list[number as usize];
        file.and_then(|file| module.load(file));
        module.is_loaded = true;
        self.table_bytes += module.table.as_ref().map_or(0, Table::bytes);
    }

    /// Call it when a program starts. Those that still run have their tables read again.
    pub fn make_room(&mut self) {
        if self.table_bytes > MOST_TABLE_BYTES {
            self.list
                .iter_mut()
                .for_each(|module| (module.table, module.is_loaded) = (None, false));
            self.table_bytes = 0;
        }
    }
}
