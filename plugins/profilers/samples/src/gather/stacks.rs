//! The tree of all stacks that were sampled.

use perfrig_sdk::profile::Numbered;
use perfrig_symbols::unwind::{Cursor, Step};

use super::living::{self, Living};
use super::modules::Modules;
use super::space::{Origin, Space};
use super::stubs::Stubs;
use super::times::Times;
use crate::kernel::{Reach, Record, Sample};
use crate::library::Library;

const MOST_FRAMES: usize = 400;
/// Past so many nodes and cells for instructions, new stacks keep only their functions.
const MOST_DETAILS: u64 = 200_000;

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
    Kernel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// It comes earlier.
    pub parent: Option<u32>,
    pub frame: Frame,
    /// The address at which the frame stood.
    pub instruction: Option<u64>,
}

/// All that a sampler has seen.
#[derive(Default)]
pub struct Stacks {
    pub count: u64,
    pub seconds: f64,
    pub tree: Numbered<Node>,
    pub programs: Numbered<String>,
    pub times: Times,
    pub modules: Modules,
    pub reach: Reach,
    pub path_limit: u64,
    pub has_lost_records: bool,
    pub was_throttled: bool,
    /// Whether some process has loaded the runtime that counts calls.
    pub has_hooks: bool,
    /// The nodes without instructions, and those of them with time, counted for each thread.
    paths: u64,
    cells: u64,
    /// The nodes with instructions, and their cells.
    details: u64,
    living: Living,
    stubs: Stubs,
}

impl Stacks {
    pub fn new(path_limit: u64, reach: Reach) -> Self {
        Self { path_limit, reach, ..Self::default() }
    }

    pub fn add(&mut self, record: Record) {
        match record {
            Record::Sample(sample) => self.add_sample(&sample),
            Record::Mapped { pid, range, offset, inode, path, time } => {
                self.has_hooks |= path.starts_with(b"/memfd:perfrig-");
                self.living.map(pid, range, offset, Origin::new(path, inode, time));
            }
            Record::Exec { pid } => {
                self.living.exec(pid);
                self.stubs.forget(pid);
                self.modules.make_room();
            }
            Record::Started { pid, thread, parent } => self.living.start(pid, thread, parent),
            Record::Ended { pid, thread } => {
                self.living.end(pid, thread, &mut self.times);
                if thread == pid {
                    self.stubs.forget(pid);
                }
            }
            Record::Lost => {
                self.has_lost_records = true;
                self.living.doubt(&mut self.times);
            }
            Record::Throttled => self.was_throttled = true,
        }
    }

    fn add_sample(&mut self, sample: &Sample) {
        let process = self.living.sampled(sample.pid, sample.thread, sample.time);
        let Some(program) = &process.program else { return };
        let is_master = sample.thread == sample.pid;
        let mut frames = walk(sample, &process.space, &mut self.modules, &self.stubs);
        let innermost = 1 + usize::from(sample.in_kernel);
        if self.paths.max(self.cells) >= self.path_limit && frames.len() > innermost {
            frames.truncate(innermost);
            frames.push((Frame::Collapsed, None));
        }
        frames.push((Frame::Root { program: self.programs.number(program), is_master }, None));
        let before = self.tree.list().len();
        let function = frames.iter().rfold(None, |parent, (frame, _)| {
            Some(self.tree.number(&Node { parent, frame: *frame, instruction: None }))
        });
        let (Some(function), between) = (function, self.tree.list().len()) else { return };
        let has_room = self.details < MOST_DETAILS.min(self.path_limit);
        let detailed = frames.iter().try_rfold(None, |parent, &(frame, instruction)| {
            let node = Node { parent, frame, instruction };
            if has_room { Some(self.tree.number(&node)) } else { self.tree.find(&node) }.map(Some)
        });
        self.paths += (between - before) as u64;
        self.details += (self.tree.list().len() - between) as u64;

        let record = self.times.processes.entry(process.birth).or_default();
        if process.uses_mpi && !record.uses_mpi {
            (record.uses_mpi, record.mpi) = (true, living::mpi_rank(sample.pid));
        }
        let place = match process.threads.get_mut(&sample.thread).filter(|_| !is_master) {
            Some((birth, place)) => *place.get_or_insert_with(|| record.add_thread(*birth)),
            None => 0,
        };
        record.threads[0].tid = sample.pid;
        let thread = &mut record.threads[place];
        thread.note_sample(sample);
        let times = &mut thread.nanoseconds;
        self.cells += u64::from(!times.contains_key(&function));
        times.entry(function).or_default();
        let node = detailed
            .flatten()
            .filter(|node| has_room || times.contains_key(node))
            .unwrap_or(function);
        self.details += u64::from(!times.contains_key(&node));
        *times.entry(node).or_default() += sample.period;
        (record.nanoseconds, record.is_fork) =
            (record.nanoseconds + sample.period, process.is_fork);
        (self.count, self.seconds) = (self.count + 1, self.seconds + 1e-9 * sample.period as f64);
    }
}

/// The innermost comes first. Each has its instruction.
fn walk(
    sample: &Sample,
    space: &Space,
    modules: &mut Modules,
    stubs: &Stubs,
) -> Vec<(Frame, Option<u64>)> {
    let mut frames = Vec::with_capacity(32);
    frames.extend(sample.in_kernel.then_some((Frame::Kernel, None)));
    let cursor = Cursor::new(sample.registers, sample.stack);
    // In `exec` and `exit`, the kernel works for code that is no longer there.
    let Some(mut cursor) =
        cursor.filter(|cursor| !sample.in_kernel || space.find(cursor.address()).is_some())
    else {
        return frames;
    };
    let mut follows_tail_call = false;
    while let Some((origin, offset)) =
        space.find(cursor.address()).filter(|_| frames.len() < MOST_FRAMES)
    {
        let (number, module) = modules.of(origin, sample.pid);
        // The runtime keeps a function open through its tail call, so the stack must have it too.
        if follows_tail_call {
            let address @ Some(_) = module.called_at(offset) else { break };
            frames.push((Frame::Code { module: number, address, is_function: true }, None));
        }
        let address = module.address_of(offset);
        let is_runtime = || Library::of(&origin.path) == Library::Perfrig;
        let memory = |address| is_runtime().then(|| stubs.word(sample.pid, address))?;
        let stepped = module
            .table
            .as_mut()
            .zip(address)
            .and_then(|(table, at)| cursor.step(table, at, &memory));
        let is_signal = matches!(stepped, Some((_, Step::Caller))) && cursor.has_left_signal();
        // The stubs for tail calls are marked as signals' frames.
        follows_tail_call = is_signal && is_runtime();
        if !is_signal && !address.is_some_and(|address| module.is_stub(address)) {
            let start = stepped.as_ref().map(|step| step.0);
            let (address, is_function, instruction) = (start.or(address), start.is_some(), address);
            frames.push((Frame::Code { module: number, address, is_function }, instruction));
        }
        match stepped {
            Some((_, Step::Caller)) => {}
            Some((_, Step::End)) => return frames,
            // The loader's entry point has no table.
            None if Library::of(&module.path) == Library::Loader => return frames,
            _ => break,
        }
    }
    frames.push((Frame::UnknownCallers, None));
    frames
}
