//! The files that samples have fallen into.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::{Object, ObjectSection, ObjectSegment, ReadCache};
use perfrig_symbols::Stamp;
use rustix::fs::{MemfdFlags, OFlags, memfd_create};
use rustix::time::ClockId;

use super::space::{Origin, Space};
use crate::kernel::nanoseconds;
use crate::library::Library;
use perfrig_symbols::unwind::{Section, Table};

const VDSO: &str = "[vdso]";
/// A script may delete a program after running it. This many fit the usual limit of descriptors.
const KEPT_OPEN: usize = 128;
/// Past this, the tables of programs that have ended make room.
const MOST_TABLE_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Module {
    pub path: PathBuf,
    /// Whether it is a program that loads libraries.
    pub has_interpreter: bool,
    pub entry_point: u64,
    /// `None` if the file could not be opened, or for code that has none.
    stamp: Option<Stamp>,
    file: Option<Arc<File>>,
    /// Ranges of the file, each with its address.
    segments: Vec<(Range<u64>, u64)>,
    /// The linker's jumps to other files.
    stubs: Vec<Range<u64>>,
    pub table: Option<Table>,
    is_loaded: bool,
}

#[derive(Default)]
pub struct Modules {
    pub list: Vec<Module>,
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

    pub fn is_stub(&self, address: u64) -> bool {
        self.stubs.iter().any(|stub| stub.contains(&address))
    }

    /// The function that is called by the x86 instruction whose last byte is at `offset`. `None`
    /// unless that is a direct call within this file.
    pub fn called_at(&mut self, offset: u64) -> Option<u64> {
        const CALL: u8 = 0xe8;
        let mut bytes = [0; 5];
        self.file()?.read_exact_at(&mut bytes, offset.checked_sub(4)?).ok()?;
        let [CALL, distance @ ..] = bytes else { return None };
        let next = self.address_of(offset)?.wrapping_add(1);
        let target = next.wrapping_add_signed(i32::from_le_bytes(distance).into());
        let is_function = self.table.as_mut()?.rule(target)?.0.function == target;
        (is_function && !self.is_stub(target)).then_some(target)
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
        self.list.push(Module { path: origin.path.clone(), stamp, ..Module::default() });
        self.load(number, file.as_ref());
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
