//! The regions that a program names itself, and the switch for recording. `hooks/user.c` calls this.
//!
//! While recording is off, calls are still recorded, under a node whose callees perfrig hides.
#![allow(unsafe_code)]

use core::iter::successors;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::layout::{BEFORE_FILE, Name, Node, Word, answer, kind};
use crate::regions::{Region, stack_here};
use crate::thread::Thread;
use crate::tree::{Callee, Entered, is_collapse};
use crate::{modules, process, shared, throttle};

/// `enum action` in user.c.
mod action {
    pub const DEFINE: u32 = 0;
    pub const BEGIN: u32 = 1;
    pub const END: u32 = 2;
    pub const RECORDING_OFF: u32 = 3;
    pub const RECORDING_ON: u32 = 4;
    pub const UNRECORDED: u32 = 5;
}

/// `struct region` in user.c.
#[repr(C)]
struct Description {
    name: *const u8,
    name_length: usize,
    file: *const u8,
    file_length: usize,
    line: u32,
    types: u32,
}

const LONGEST_TEXT: usize = 4096;
const TABLE_SIZE: u64 = 1 << 15;
/// The addresses of the names' records, by their hashes.
static TABLE: [Word; TABLE_SIZE as usize] = [const { Word::zero() }; TABLE_SIZE as usize];

static OFF: Region = Region::new("user,artificial,MEASUREMENT OFF");
/// Stands for the names that find no room in the table.
static FURTHER: Region = Region::new("user,artificial,FURTHER USER REGIONS");

#[unsafe(no_mangle)]
extern "C" fn perfrig_user_1(action: u32, subject: *const ()) -> Option<&'static Name> {
    // SAFETY: for the actions that use it, it is null or what `DEFINE` has given.
    let handle = || unsafe { subject.cast::<Name>().as_ref() };
    let measured = || handle().filter(|name| name.answer.get() != answer::FILTERED);
    Thread::this()?.exclusively(stack_here(), |thread| {
        match action {
            action::DEFINE => {
                // SAFETY: user.c gives a description.
                return define(thread, unsafe { subject.cast::<Description>().as_ref() }?);
            }
            action::BEGIN => _ = begin(thread, measured()?),
            action::END => end(thread, measured()?),
            action::RECORDING_OFF => switch(thread, true)?,
            action::RECORDING_ON => switch(thread, false)?,
            action::UNRECORDED => process::this()?.lost_user_values.set(1),
            _ => {}
        }
        None
    })?
}

/// One name is one region, wherever it is begun.
fn define(thread: &Thread, region: &Description) -> Option<&'static Name> {
    let bytes = |start: *const u8, length: usize| match start.is_null() {
        true => &[][..],
        // SAFETY: user.c has measured the text.
        false => unsafe { core::slice::from_raw_parts(start, length.min(LONGEST_TEXT)) },
    };
    let (name, file) =
        (bytes(region.name, region.name_length), bytes(region.file, region.file_length));
    let hash = modules::hash(name.iter(), 0xcbf2_9ce4_8422_2325);
    // Names that differ only in their last digit must not crowd together.
    let first = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let places = (0..64).filter_map(|step| TABLE.get(((first + step) % TABLE_SIZE) as usize));
    let mut own = None;
    for place in places {
        let mut address = place.0.load(Acquire);
        if address == 0 {
            own = own.or_else(|| record(thread, region, hash, name, file));
            let new = ptr::from_ref(own?) as u64;
            address = place.0.compare_exchange(0, new, AcqRel, Acquire).err().unwrap_or(new);
        }
        // SAFETY: only records get into the table, and they are never freed.
        let known = unsafe { &*(address as *const Name) };
        if known.hash.get() == hash {
            return Some(known);
        }
    }
    FURTHER.record(thread)
}

fn record(
    thread: &Thread,
    region: &Description,
    hash: u64,
    name: &[u8],
    file: &[u8],
) -> Option<&'static Name> {
    let start = match region.types {
        types if types & 8 != 0 => "user,phase,",
        types if types & 4 != 0 => "user,dynamic,",
        types if types & 2 != 0 => "user,loop,",
        types if types & 1 != 0 => "user,function,",
        _ => "user,user,",
    };
    let mut text = start.as_bytes().iter().chain(name).chain(&[BEFORE_FILE]).chain(file).peekable();
    let (mut first, mut last) = (None, None::<&Name>);
    while text.peek().is_some() {
        let part = thread.arena.add(kind::NAME, |part: &Name, id| {
            part.id.set(id);
            part.text.iter().zip(&mut text).for_each(|(place, byte)| place.set(*byte));
        })?;
        last.inspect(|last| last.rest.set(part.id.get()));
        (first, last) = (first.or(Some(part)), Some(part));
    }
    let first = first?;
    first.hash.set(hash);
    first.line.set(region.line);
    if shared::header()?.has_filter.get() != 0 {
        modules::wait_for_answer(first.id.get(), &first.answer);
    }
    Some(first)
}

fn is_of(node: &Node, name: &Name) -> bool {
    node.kind.get() == kind::NAMED && node.address.get() == name.id.get().into()
}

/// Just below the function that holds the region, also if that is in a tail call, and above its callees.
fn stack_within(thread: &Thread) -> u64 {
    let stack = thread.current.get().map_or(u64::MAX, |node| node.stack.get());
    if stack % 8 == 7 { stack } else { (stack & !7).wrapping_sub(1) }
}

pub fn is_region(node: &Node) -> bool {
    node.kind.get() == kind::NAMED && node.stack.get() % 8 == 7
}

pub fn is_off(node: &Node) -> bool {
    OFF.known().is_some_and(|off| is_of(node, off))
}

/// A function whose hooks were erased during its last visit is still open.
fn close_throttled(thread: &Thread) {
    let is_throttled =
        |node: &Node| node.kind.get() == kind::FUNCTION && throttle::has_dropped(node);
    while thread.current.get().is_some_and(is_throttled) {
        thread.close(None);
    }
}

fn begin(thread: &Thread, name: &Name) -> Option<Entered> {
    close_throttled(thread);
    thread.enter(Callee { kind: kind::NAMED, address: name.id.get().into() }, stack_within(thread))
}

/// Goes on with the visit of `node`, which has just been closed, under the current node.
fn resume(thread: &Thread, node: &Node) {
    let stack = if is_region(node) { stack_within(thread) } else { node.stack.get() };
    if let Some(Entered::Node(resumed)) = thread.enter(Callee::of(node), stack) {
        resumed.visits.add(u64::MAX);
        resumed.pushed.set(node.pushed.get());
    }
}

/// What is open inside the region goes on outside it, as when a function is called to end it.
fn end(thread: &Thread, name: &Name) {
    close_throttled(thread);
    let Some(innermost) = thread.current.get().filter(|node| !is_collapse(node)) else { return };
    let can_move = |node: &Node| node.kind.get() == kind::FUNCTION || is_region(node);
    let Some(inside) =
        thread.open_nodes().take_while(|node| can_move(node)).position(|node| is_of(node, name))
    else {
        return name.misplaced.set(1);
    };
    let outer = |levels| successors(Some(innermost), |node| node.parent.get()).nth(levels);
    outer(inside).inspect(|region| thread.close_through(region, None));
    (0..inside).rev().filter_map(outer).for_each(|node| resume(thread, node));
}

fn switch(thread: &Thread, off: bool) -> Option<()> {
    let name = OFF.record(thread)?;
    if off == thread.open_nodes().any(is_off) {
        return Some(());
    }
    match thread.open_nodes().any(|node| matches!(node.kind.get(), kind::PARALLEL | kind::WORKER)) {
        true => name.misplaced.set(1),
        false if off => _ = begin(thread, name),
        false => end(thread, name),
    }
    Some(())
}

/// Recording stays off when the current function, which has switched it off, returns.
#[cold]
pub fn stay_off(thread: &Thread) -> Option<()> {
    let function = thread.current.get().filter(|node| node.kind.get() == kind::FUNCTION)?;
    thread.close(None);
    if let Some(Entered::Node(off)) = OFF.known().and_then(|name| begin(thread, name)) {
        off.visits.add(u64::MAX);
    }
    resume(thread, function);
    Some(())
}
