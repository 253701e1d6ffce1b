//! Code that a runtime has compiled while the program runs. Nothing is read for a process until one
//! of its stacks has such code.

mod files;
mod life;
mod objects;
mod runtime;
mod sites;
mod writings;

use std::collections::HashMap;

use perfrig_symbols::instructions::{BEFORE, Before, before};
use perfrig_symbols::unwind::{Cursor, Layout, Memory};

use self::files::Birth;
pub use self::life::Visit;
use self::life::{Life, Shared};
pub use self::runtime::Runtime;
use self::sites::TOO_MANY;
pub use self::sites::{Name, Site};
use self::writings::{Inherited, TOO_LARGE};
use super::living::{Living, Process};
use super::modules::Modules;
use super::space::Origin;
use crate::record::Record;

/// Where runtimes keep code, beside anonymous memory.
const SHARED_MEMORY: [&str; 4] =
    ["/dev/zero", "/anon_hugepage", "/memfd:julia-codegen", "/memfd:doublemapper"];
/// How far from its start an instruction is taken to be in the function that was called.
const LONGEST_BUILTIN: u64 = 4096;

#[derive(Default)]
pub struct Generated {
    shared: Shared,
    lives: HashMap<u32, Life>,
    /// For the processes that have no life yet.
    births: HashMap<u32, (Birth, Inherited)>,
}

pub struct Stepped<'a> {
    pub site: u32,
    pub is_python_stub: bool,
    pub caller: Option<Cursor<'a>>,
}

pub fn is_generated(origin: &Origin) -> bool {
    let path = origin.path.as_os_str().as_encoded_bytes();
    origin.inode == 0 && !path.starts_with(b"[v")
        || SHARED_MEMORY.iter().any(|name| path == name.as_bytes())
}

/// The instruction whose last byte is at `address`, as it is in memory now.
fn instruction_up_to(pid: u32, process: &Process, address: u64) -> Option<Before> {
    let bytes = process.memory.bytes(pid, address.checked_sub(BEFORE as u64 - 1)?)?;
    Some(before(bytes, address.wrapping_add(1)))
}

pub fn ends_call(pid: u32, process: &Process, address: u64) -> bool {
    let found = instruction_up_to(pid, process, address);
    matches!(found, Some(Before::CallOf(_) | Before::IndirectCall))
}

/// V8's built-in functions are in Node's file, with no unwind table. Those that call others keep a
/// frame pointer.
pub fn caller_of_builtin<'a>(
    Visit { pid, process, origin, .. }: Visit,
    cursor: &Cursor<'a>,
    memory: Memory,
) -> Option<Cursor<'a>> {
    if Runtime::of_file(&origin.path) != Some(Runtime::Node) {
        return None;
    }
    let is_frameless = |caller: &Cursor| match instruction_up_to(pid, process, caller.address()) {
        Some(Before::CallOf(start)) => cursor.address().wrapping_sub(start) < LONGEST_BUILTIN,
        _ => false,
    };
    let is_code = |caller: &Cursor| process.space.find(caller.address()).is_some();
    let bare = cursor.has_left_signal().then(|| cursor.caller_by(Layout::Bare, memory)).flatten();
    (bare.filter(is_code).filter(is_frameless))
        .or_else(|| cursor.caller_by(Layout::FramePointer, memory).filter(is_code))
}

impl Generated {
    pub fn site(&self, number: u32) -> &Site {
        &self.shared.sites.list[number as usize]
    }

    /// Why some names were not used.
    pub fn refusals(&self) -> impl Iterator<Item = &str> {
        self.shared.sites.refusals.iter().copied()
    }

    /// Whether a runtime has told more names than there is room for.
    pub fn is_full(&self) -> bool {
        self.refusals().any(|why| [TOO_MANY, TOO_LARGE].contains(&why))
    }

    /// `living` knows of the record already.
    pub fn note(&mut self, record: &Record, living: &Living) {
        match *record {
            Record::Started { pid, thread, parent, time } if pid == thread && pid != parent => {
                let parent = self.lives.get_mut(&parent);
                let inherited = parent.map(|life| life.bequeath(time, &mut self.shared));
                self.forget(pid);
                self.births.insert(pid, (Birth::Fork(time), inherited.unwrap_or_default()));
            }
            Record::Exec { pid, time, .. } => {
                self.forget(pid);
                self.births.insert(pid, (Birth::Exec(time), Inherited::default()));
            }
            // Its `exec` was noticed some time after it happened.
            Record::Unknown { pid } => {
                self.births.entry(pid).and_modify(|(birth, _)| *birth = Birth::Unknown);
            }
            Record::Ended { pid, .. } if living.get(pid).is_none() => {
                self.lives.entry(pid).and_modify(|life| life.read_files(&mut self.shared));
                self.forget(pid);
            }
            _ => {}
        }
    }

    fn forget(&mut self, pid: u32) {
        self.births.remove(&pid);
        self.shared.bytes -= self.lives.remove(&pid).map_or(0, |life| life.bytes);
    }

    /// At the end of the measurement.
    pub fn finish(&mut self) {
        self.lives.values_mut().for_each(|life| life.read_files(&mut self.shared));
    }

    /// For a cursor in code that [`is_generated`].
    pub fn step<'a>(
        &mut self,
        visit: Visit,
        modules: &mut Modules,
        cursor: &Cursor<'a>,
        memory: Memory,
    ) -> Stepped<'a> {
        let life = self.lives.entry(visit.pid).or_insert_with(|| {
            let (birth, inherited) = self.births.remove(&visit.pid).unwrap_or_default();
            Life::new(visit.pid, birth, inherited)
        });
        let (place, caller) = life.step(visit, &mut self.shared, modules, cursor, memory);
        let caller = caller.filter(|caller| visit.process.space.find(caller.address()).is_some());
        // That layout is a guess.
        let caller = caller.filter(|caller| match place.layout {
            Some(Layout::Fixed { .. }) => !matches!(
                instruction_up_to(visit.pid, visit.process, caller.address()),
                Some(Before::Other | Before::SystemCall)
            ),
            _ => true,
        });
        Stepped { site: place.site, is_python_stub: place.is_python_stub, caller }
    }
}
