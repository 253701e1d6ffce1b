//! The objects that a process lists for debuggers, as GDB's manual describes under "JIT Interface".
//! LLVM does so for Numba without being asked.

use std::collections::HashMap;

use perfrig_symbols::generated::{Described, LoadedObject};
use perfrig_symbols::unwind::{Cursor, Layout, Table};
use perfrig_symbols::{Binary, Lines};

use super::sites::TOO_MANY;
use crate::gather::living::Process;
use crate::gather::memory::Memory;
use crate::gather::modules::Modules;

const DESCRIPTOR: &str = "__jit_debug_descriptor";
/// How the names of the files that may have one begin.
const LIBRARIES: [&str; 2] = ["libllvmlite", "libLLVM"];
/// No prologue or epilogue is longer.
const PROLOGUE: u64 = 32;
const MOST_OBJECTS: usize = 20_000;
const LARGEST_OBJECT: u64 = 32 << 20;

/// By module, the address that its file gives to the descriptor.
pub type Descriptors = HashMap<u32, Option<u64>>;

/// The addresses of an entry and of its object, and the object's size.
type Key = [u64; 3];

struct Entry {
    key: Key,
    object: Option<LoadedObject>,
    table: Option<Table>,
}

#[derive(Default)]
pub struct Objects {
    /// Each descriptor's address, and its words when its list was last read.
    lists: Vec<(u64, [u64; 3])>,
    /// The oldest comes first.
    entries: Vec<Entry>,
    /// Ranges of code in order, each with its entry.
    code: Vec<(u64, u64, usize)>,
    pub bytes: usize,
}

fn words<const N: usize>(memory: &Memory, pid: u32, address: u64) -> Option<[u64; N]> {
    let mut words = [[0; 8]; N];
    let length = memory.read(pid, address, words.as_flattened_mut());
    (length == 8 * N).then(|| words.map(u64::from_ne_bytes))
}

fn copy(memory: &Memory, pid: u32, address: u64, size: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; Some(size).filter(|size| *size <= LARGEST_OBJECT)? as usize];
    (memory.read(pid, address, &mut bytes) == bytes.len()).then_some(bytes)
}

/// The newest comes first. `None` if the list is changing.
fn keys(memory: &Memory, pid: u32, first: u64) -> Option<Vec<Key>> {
    let (mut keys, mut entry, mut newer) = (Vec::new(), first, 0);
    while entry != 0 && keys.len() < MOST_OBJECTS {
        let [next, _, object, size] = words(memory, pid, entry).filter(|it| it[1] == newer)?;
        keys.push([entry, object, size]);
        (entry, newer) = (next, entry);
    }
    Some(keys)
}

impl Objects {
    pub fn look_for_lists(
        &mut self,
        pid: u32,
        process: &Process,
        modules: &mut Modules,
        descriptors: &mut Descriptors,
    ) {
        for (range, origin) in process.space.origins() {
            let name = origin.path.file_name().unwrap_or_default().as_encoded_bytes();
            if !LIBRARIES.iter().any(|start| name.starts_with(start.as_bytes())) {
                continue;
            }
            let mut find = || {
                let (number, module) = modules.of(origin, pid);
                let known = descriptors.entry(number);
                let address =
                    *known.or_insert_with(|| Binary::variable(&*module.file()?, DESCRIPTOR));
                // A mapping's ends may lie outside its segment.
                let middle = range.start.midpoint(range.end);
                let shift = middle.wrapping_sub(module.address_of(process.space.find(middle)?.1)?);
                Some(address?.wrapping_add(shift))
            };
            let new = find().filter(|address| self.lists.iter().all(|list| list.0 != *address));
            self.lists.extend(new.map(|address| (address, [0; 3])));
        }
    }

    /// True if an object has gone, whose addresses may be reused. It may take `room` bytes in all.
    pub fn read(&mut self, memory: &Memory, pid: u32, room: usize) -> Result<bool, &'static str> {
        let now = |(address, _): &(u64, _)| Some((*address, words::<3>(memory, pid, *address)?));
        let lists: Option<Vec<_>> = self.lists.iter().map(now).collect();
        let Some(lists) = lists.filter(|lists| *lists != self.lists) else { return Ok(false) };
        let all: Option<Vec<_>> = lists.iter().map(|(_, it)| keys(memory, pid, it[2])).collect();
        let Some(all) = all else { return Ok(false) };
        let mut old: HashMap<_, _> = self.entries.drain(..).map(|it| (it.key, it)).collect();
        (self.lists, self.bytes) = (lists, 0);
        for key in all.into_iter().flatten().rev() {
            let entry = old.remove(&key).unwrap_or_else(|| {
                let object =
                    copy(memory, pid, key[1], key[2]).and_then(|it| LoadedObject::parse(&it));
                Entry { key, object, table: None }
            });
            self.bytes += entry.object.as_ref().map_or(0, |object| object.bytes());
            self.entries.push(entry);
            if self.bytes > room {
                *self = Self::default();
                return Err(TOO_MANY);
            }
        }
        self.code.clear();
        for (number, entry) in self.entries.iter().enumerate() {
            let ranges = entry.object.iter().flat_map(|object| &object.code);
            self.code.extend(ranges.map(|range| (range.start, range.end, number)));
        }
        self.code.sort_unstable();
        Ok(!old.is_empty())
    }

    fn find(&self, address: u64) -> Option<usize> {
        let below = &self.code[..self.code.partition_point(|range| range.0 <= address)];
        below.last().filter(|range| address < range.1).map(|range| range.2)
    }

    pub fn describe(&self, address: u64) -> Option<(Described, Lines)> {
        let all = self.entries.iter().filter_map(|entry| entry.object.as_ref());
        self.entries[self.find(address)?].object.as_ref()?.at(address, all)
    }

    /// `None` if a table covers the instruction.
    pub fn layout(&mut self, memory: &Memory, pid: u32, cursor: &Cursor) -> Option<Layout> {
        let address = cursor.address();
        if self.table(memory, pid, address).is_some_and(|table| table.rule(address).is_some()) {
            return None;
        }
        let start = self.entries[self.find(address)?].object.as_ref()?.start_of(address)?;
        let done = copy(memory, pid, start, PROLOGUE.min(address - start))?;
        let mut next = [0; PROLOGUE as usize];
        if cursor.has_left_signal() {
            memory.read(pid, address, &mut next);
        }
        Some(Layout::of_prologue(&done, &next))
    }

    /// It is read once its code has run, since LLVM lists an object before it has relocated it.
    pub fn table(&mut self, memory: &Memory, pid: u32, address: u64) -> Option<&mut Table> {
        let number = self.find(address)?;
        let entry = &mut self.entries[number];
        if entry.table.is_none() {
            let range = entry.object.as_ref()?.eh_frame.clone()?;
            let bytes = copy(memory, pid, range.start, range.end - range.start)?;
            entry.table = Some(Table::new((range.start, bytes), None));
        }
        entry.table.as_mut()
    }
}
