//! Follows one stack from its innermost frame to its outermost.

use std::collections::HashMap;

use perfrig_symbols::instructions::Before;
use perfrig_symbols::unwind::{Cursor, Step};

use super::generated::{Generated, Visit, caller_of_builtin, ends_call, is_generated};
use super::living::Process;
use super::memory::LiveStack;
use super::modules::Modules;
use crate::library::Library;
use crate::python::PythonFrame;

const MOST_FRAMES: usize = 400;
/// How far above its stack pointer a frame's return address is looked for.
const LARGEST_GUESSED_FRAME: u64 = 1 << 20;
/// How far past a call through a pointer it looks for a direct one, which is surer.
const PAST_INDIRECT: u64 = 32 << 10;
/// Of the frames of perfrig's own code in the program.
const LARGEST_OWN_FRAME: u64 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Root {
        program: u32,
        is_master: bool,
    },
    /// Stands for the outer part of a stack that could not be followed to its end.
    UnknownCallers,
    /// The same, where the tree is full.
    Collapsed,
    /// At its function's start if that is known, in the file's own terms.
    Code {
        module: u32,
        address: Option<u64>,
        is_function: bool,
    },
    Python(PythonFrame),
    /// In code that was compiled while the program ran. `python -X perf` calls each function
    /// through a stub.
    Generated {
        site: u32,
        is_python_stub: bool,
    },
    Kernel,
}

#[derive(Clone, Copy)]
pub struct Walked {
    pub frame: Frame,
    pub instruction: Option<u64>,
    /// 0 for what is no native code.
    pub stack_pointer: u64,
}

impl From<Frame> for Walked {
    fn from(frame: Frame) -> Self {
        Self { frame, instruction: None, stack_pointer: 0 }
    }
}

/// The innermost comes first.
pub type Frames = Vec<Walked>;

/// By instruction, how far above the stack pointer the return address was last found, if it was.
pub type FrameSizes = HashMap<(Frame, Option<u64>), Option<u64>>;

/// What the thread's stack in memory is good for.
#[derive(Clone, Copy, PartialEq)]
pub enum Live {
    /// The thread is blocked.
    Same,
    /// It has run on a little since its sample. Callers past the sample's copy may have changed.
    Later,
    Unusable,
}

#[derive(PartialEq)]
enum Link {
    Direct,
    Indirect,
}

pub struct Walk<'a> {
    pub pid: u32,
    pub process: &'a Process,
    pub modules: &'a mut Modules,
    pub sizes: &'a mut FrameSizes,
    pub live: Live,
    pub generated: &'a mut Generated,
    pub time: u64,
}

/// The frames of these return addresses and stack pointers, as far as they are in files.
pub fn frames_at(
    callers: impl Iterator<Item = (u64, u64)>,
    mut is_whole: bool,
    pid: u32,
    process: &Process,
    modules: &mut Modules,
) -> Frames {
    let mut frames = Frames::new();
    for (address, stack_pointer) in callers {
        let frame = process.space.find(address.wrapping_sub(1)).and_then(|(origin, offset)| {
            let (number, module) = modules.of(origin, pid);
            let at = module.address_of(offset)?;
            let start = module.table.as_mut().and_then(|table| Some(table.rule(at)?.0.function));
            let (address, is_function) = (start.or(Some(at)), start.is_some());
            // The unwinder ends without a word at code that has no table.
            is_whole &= is_function || module.library == Library::Loader;
            let frame = Frame::Code { module: number, address, is_function };
            Some(Walked { frame, instruction: Some(at), stack_pointer })
        });
        let Some(frame) = frame else {
            is_whole = false;
            break;
        };
        frames.push(frame);
    }
    frames.extend((!is_whole).then_some(Walked::from(Frame::UnknownCallers)));
    frames
}

impl Walk<'_> {
    /// Adds the frames from `cursor` outward. False if it met an address that is not mapped.
    pub fn run(&mut self, cursor: Cursor, frames: &mut Frames) -> bool {
        let stack = LiveStack::new(&self.process.memory, self.pid);
        let stuck = match self.follow(cursor, &stack, frames) {
            Some((cursor, Step::LacksFramePointer)) if self.guess(&cursor, &stack, frames) => None,
            stuck => stuck,
        };
        frames.extend(stuck.is_some().then_some(Walked::from(Frame::UnknownCallers)));
        stuck.is_none_or(|(cursor, _)| self.process.space.find(cursor.address()).is_some())
    }

    /// `None` at the thread's first function, and else where and why it has stopped.
    fn follow<'s>(
        &mut self,
        mut cursor: Cursor<'s>,
        stack: &LiveStack,
        frames: &mut Frames,
    ) -> Option<(Cursor<'s>, Step)> {
        let (pid, process, live) = (self.pid, self.process, self.live);
        let mut follows_tail_call = false;
        while let Some((origin, offset)) =
            process.space.find(cursor.address()).filter(|_| frames.len() < MOST_FRAMES)
        {
            let (number, module) = self.modules.of(origin, pid);
            // The runtime keeps a function open through its tail call, so the stack must have it too.
            if follows_tail_call {
                let address @ Some(_) = module.called_at(offset) else { break };
                frames.push(Frame::Code { module: number, address, is_function: true }.into());
            }
            let (address, library) = (module.address_of(offset), module.library);
            let (is_runtime, bottom) = (library == Library::Perfrig, cursor.stack_pointer());
            let is_on_stack = |address: u64| address.wrapping_sub(bottom) < LARGEST_OWN_FRAME;
            let memory = |address| match is_runtime && !is_on_stack(address) {
                true => process.memory.constant(pid, address),
                false => (live != Live::Unusable).then(|| stack.word(address))?,
            };
            let visit = Visit { pid, process, origin, time: self.time };
            if address.is_none() && is_generated(origin) {
                let step = self.generated.step(visit, self.modules, &cursor, &memory);
                let frame =
                    Frame::Generated { site: step.site, is_python_stub: step.is_python_stub };
                frames.push(Walked { frame, instruction: Some(0), stack_pointer: bottom });
                let is_doubtful = stack.has_read.take() && live == Live::Later;
                match step.caller {
                    Some(it) if !is_doubtful || self.link(it.address(), frame).is_some() => {
                        cursor = it
                    }
                    _ => break,
                }
                continue;
            }
            let stepped = (module.table.as_mut().zip(address))
                .and_then(|(table, at)| cursor.step(table, at, &memory));
            let is_signal = matches!(stepped, Some((_, Step::Caller))) && cursor.has_left_signal();
            // The stubs for tail calls are marked as signals' frames.
            follows_tail_call = is_signal && is_runtime;
            let start = stepped.as_ref().map(|step| step.0);
            let frame = Frame::Code {
                module: number,
                address: start.or(address),
                is_function: start.is_some(),
            };
            if !is_signal && !address.is_some_and(|address| module.is_stub(address)) {
                frames.push(Walked { frame, instruction: address, stack_pointer: bottom });
            }
            let is_doubtful = stack.has_read.take() && live == Live::Later && !is_runtime;
            match stepped {
                Some((_, Step::Caller))
                    if is_doubtful && self.link(cursor.address(), frame).is_none() =>
                {
                    break;
                }
                Some((_, Step::Caller)) => {}
                Some((_, Step::End)) if !is_doubtful => return None,
                Some((_, Step::LacksFramePointer)) => {
                    return Some((cursor, Step::LacksFramePointer));
                }
                // The loader's entry point has no table.
                None if library == Library::Loader => return None,
                None => match caller_of_builtin(visit, &cursor, &memory) {
                    Some(caller) if !stack.has_read.take() || live == Live::Same => cursor = caller,
                    _ => break,
                },
                _ => break,
            }
        }
        Some((cursor, Step::Lost))
    }

    /// How the instruction that ends at `address` can have led to `callee`, if it can.
    fn link(&mut self, address: u64, callee: Frame) -> Option<Link> {
        let (origin, offset) = self.process.space.find(address)?;
        if is_generated(origin) || matches!(callee, Frame::Generated { .. }) {
            return ends_call(self.pid, self.process, address).then_some(Link::Indirect);
        }
        let Frame::Code { module: callees, address: Some(start), .. } = callee else { return None };
        let (number, module) = self.modules.of(origin, self.pid);
        match module.instruction_up_to(offset)? {
            Before::CallOf(target) if module.is_stub(target) => {
                (number != callees || !module.has_interpreter).then_some(Link::Indirect)
            }
            Before::CallOf(target) if number == callees => {
                (target == start || module.jumps(target, start)?).then_some(Link::Direct)
            }
            Before::IndirectCall => Some(Link::Indirect),
            _ => (module.library == Library::Perfrig).then_some(Link::Indirect),
        }
    }

    /// A blocked thread's frame pointer is not known. It points just below the frame's return
    /// address, so this looks for a word that can be that, and leads to the thread's start.
    fn guess(&mut self, cursor: &Cursor, stack: &LiveStack, frames: &mut Frames) -> bool {
        let Some(own) = frames.pop() else { return false };
        let last = self.sizes.get(&(own.frame, own.instruction)).copied();
        let try_size = |walk: &mut Self, size: u64| {
            let slot = cursor.stack_pointer() + size;
            let link = walk.link(stack.word(slot)?.wrapping_sub(1), own.frame)?;
            let mut outer = Vec::new();
            let is_whole =
                walk.follow(cursor.with_frame_pointer(slot - 8), stack, &mut outer).is_none();
            // A word that an earlier call has left behind leads back into this very frame, or into
            // the loader that ran the constructors.
            let is_stale = |Walked { frame, .. }: &Walked| match frame {
                Frame::Code { module, .. } if *frame != own.frame => {
                    walk.modules.list[*module as usize].library == Library::Loader
                }
                _ => !matches!(frame, Frame::Generated { .. }),
            };
            let is_sound = link == Link::Direct || !outer.iter().skip(1).any(is_stale);
            (is_whole && is_sound).then_some((link, size, outer))
        };
        let mut found = last.flatten().and_then(|size| try_size(self, size));
        if found.is_none() && last != Some(None) {
            let sizes = (8..LARGEST_GUESSED_FRAME).step_by(8);
            // Past a thread's own stack may lie another's.
            let mut end = u64::MAX;
            for size in sizes.take_while(|size| stack.word(cursor.stack_pointer() + size).is_some())
            {
                match try_size(self, size) {
                    _ if size > end => break,
                    Some(direct @ (Link::Direct, ..)) => {
                        found = Some(direct);
                        break;
                    }
                    Some(first) if found.is_none() => {
                        (found, end) = (Some(first), size + PAST_INDIRECT)
                    }
                    _ => {}
                }
            }
        }
        let size = found.as_ref().map(|(_, size, _)| *size);
        self.sizes.insert((own.frame, own.instruction), size.or(last.flatten()));
        frames.extend(found.map_or(vec![own], |(.., outer)| outer));
        size.is_some()
    }
}
