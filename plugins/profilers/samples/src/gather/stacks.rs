//! The tree of all stacks that were seen.

use std::collections::BTreeSet;

use perfrig_python::Stack;
use perfrig_sdk::profile::Numbered;
use perfrig_symbols::instructions::Before;
use perfrig_symbols::unwind::Cursor;
use rustix::time::ClockId;

use super::generated::Generated;
use super::living::{self, Living, Process};
use super::memory::Memory;
use super::modules::Modules;
use super::pythons::Pythons;
use super::seen::{Seen, primitive_of, runtime_of};
use super::space::Origin;
use super::times::{Object, Slot, Times};
use super::walk::{Frame, FrameSizes, Frames, Live, Walk, Walked, frames_at};
use crate::kernel::{Reach, nanoseconds};
use crate::python::{PythonFrame, PythonProcess, is_python_file};
use crate::record::{Mode, Record, Sample};

/// Past so many nodes and cells for instructions, new stacks keep only their functions.
const MOST_DETAILS: u64 = 200_000;
/// Further files and locks have no names.
const MOST_OBJECTS: usize = 2000;
/// An older sample is not completed from the thread's stack as it is now.
const FRESH_NANOSECONDS: u64 = 250_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// It comes earlier.
    pub parent: Option<u32>,
    pub frame: Frame,
    /// The address at which the frame stood.
    pub instruction: Option<u64>,
}

/// All stacks that a sampler has seen.
#[derive(Default)]
pub struct Stacks {
    pub count: u64,
    pub seconds: f64,
    pub tree: Numbered<Node>,
    pub programs: Numbered<String>,
    pub objects: Numbered<Object>,
    pub times: Times,
    pub modules: Modules,
    pub python: Pythons,
    pub generated: Generated,
    /// `None` without perf_event. Then no records tell of mappings.
    pub reach: Option<Reach>,
    pub path_limit: u64,
    pub has_lost_records: bool,
    pub was_throttled: bool,
    /// Why there are no preloaded timers.
    pub no_timers: Option<String>,
    /// What the preloaded timers do not sample.
    pub unsampled: BTreeSet<&'static str>,
    /// Whether some process has loaded the runtime that counts calls.
    pub has_hooks: bool,
    /// The nodes without instructions, and those of them with time, counted for each thread.
    paths: u64,
    cells: u64,
    /// The nodes with instructions, and their cells.
    details: u64,
    living: Living,
    sizes: FrameSizes,
    /// The process of the latest sample, if that lacked its Python frames.
    unread: Option<u32>,
}

fn live_since(time: u64) -> Live {
    let is_fresh = nanoseconds(ClockId::Monotonic) < time + FRESH_NANOSECONDS;
    if is_fresh { Live::Later } else { Live::Unusable }
}

impl Stacks {
    /// The number of [`Object::Unnamed`].
    pub const UNNAMED: u32 = 0;

    pub fn new(path_limit: u64, reach: Option<Reach>) -> Self {
        Self { path_limit, reach, objects: vec![Object::Unnamed].into(), ..Self::default() }
    }

    /// For all but samples.
    pub fn note(&mut self, record: &Record) {
        match *record {
            Record::Sample(_)
            | Record::Stack { .. }
            | Record::Heap { .. }
            | Record::Used { .. }
            | Record::Finished { .. }
            | Record::Named { .. } => {}
            Record::TimedPython { pid } => {
                self.living.get_mut(pid).into_iter().for_each(|it| it.untimed = Some([].into()))
            }
            Record::Unsampled { pid, thread, what } => {
                self.unsampled.insert(what);
                let untimed = self.living.get_mut(pid).map(|process| &mut process.untimed);
                match (untimed, thread) {
                    (Some(Some(untimed)), Some(thread)) => _ = untimed.insert(thread),
                    (Some(untimed), _) => *untimed = None,
                    (None, _) => {}
                }
            }
            Record::Mapped { pid, ref range, offset, inode, path, time } => {
                self.has_hooks |= path.starts_with(b"/memfd:perfrig-");
                self.living.map(pid, range.clone(), offset, Origin::new(path, inode, time));
            }
            Record::Exec { pid, .. } => {
                self.living.exec(pid);
                if self.reach.is_none() {
                    self.living.doubt_space(pid);
                }
                self.modules.make_room();
            }
            Record::Started { pid, thread, parent, .. } => self.living.start(pid, thread, parent),
            Record::Ended { pid, thread, .. } => self.living.end(pid, thread, &mut self.times),
            Record::Unknown { pid } => self.living.doubt_space(pid),
            Record::Lost => {
                self.has_lost_records = true;
                self.living.doubt(&mut self.times);
            }
            Record::Throttled => self.was_throttled = true,
        }
        self.generated.note(record, &self.living);
    }

    pub fn memory(&self, pid: u32) -> Option<&Memory> {
        self.living.get(pid).map(|process| &process.memory)
    }

    /// Whether the timers take the samples of this one's thread.
    pub fn is_timed(&self, sample: &Sample) -> bool {
        let untimed = self.living.get(sample.pid).and_then(|process| process.untimed.as_ref());
        untimed.is_some_and(|untimed| !untimed.contains(&sample.thread))
    }

    /// The interpreter whose frames the latest sample has lacked.
    pub fn unread_python(&self) -> Option<&PythonProcess> {
        self.living.get(self.unread?)?.python.as_ref()
    }

    pub fn is_gil(&self, pid: u32, futex: u64) -> bool {
        self.living.get(pid).and_then(|it| it.python.as_ref()).is_some_and(|it| it.is_gil(futex))
    }

    pub fn gil_holder(&mut self, pid: u32, futex: u64) -> Option<u32> {
        let Process { python, memory, threads, .. } = self.living.get_mut(pid)?;
        let read = |address, bytes: &mut [u8]| memory.read(pid, address, bytes);
        python.as_mut()?.gil_holder(&read, futex, threads.keys().copied())
    }

    pub fn object(&mut self, object: &Object) -> u32 {
        match self.objects.list().len() < MOST_OBJECTS {
            true => self.objects.number(object),
            false => self.objects.find(object).unwrap_or(Self::UNNAMED),
        }
    }

    /// The variable at `address`, if that is in a program or a library.
    pub fn variable(&mut self, pid: u32, address: u64, time: u64) -> Option<Object> {
        let (origin, offset) = self.living.sampled(pid, pid, time).space.find_after(address)?;
        let (number, module) = self.modules.of(origin, pid);
        Some(Object::Variable { module: number, address: module.data_address(offset)? })
    }

    pub fn add_sample(&mut self, sample: &Sample) -> Option<Seen> {
        let Sample { pid, thread, time, .. } = *sample;
        let process = self.living.sampled(pid, thread, time);
        let (mut frames, mut mode) = (Vec::with_capacity(32), sample.mode);
        let mut cursor = Cursor::new(sample.registers, sample.stack);
        if mode != Mode::User {
            frames.push(Frame::Kernel.into());
        }
        if mode == Mode::Kernel {
            let place =
                cursor.as_ref().and_then(|it| process.space.find(it.address().wrapping_sub(1)));
            let before =
                place.map(|(origin, at)| self.modules.of(origin, pid).1.instruction_up_to(at));
            mode = match before {
                Some(Some(Before::SystemCall)) | None => Mode::SystemCall,
                Some(_) => Mode::PageFault,
            };
            // In `exec` and `exit`, the kernel works for code that is no longer there.
            cursor.take_if(|_| before.is_none());
        }
        if let Some(cursor) = cursor {
            self.walk([pid, thread], time, cursor, live_since(time), &mut frames);
        }
        let process = self.living.sampled(pid, thread, time);
        self.python.weave(process, &self.modules, &mut frames, sample.python);
        if sample.python.is_some() {
            self.python.count_sample(&frames, sample.period);
        }
        self.unread =
            frames.iter().any(|it| it.frame == Frame::Python(PythonFrame::Unread)).then_some(pid);
        let (mut seen, function) = self.enter([pid, thread], time, frames, mode)?;

        let has_room = self.has_room();
        let record = self.times.thread(seen.slot);
        record.note_sample(sample);
        let times = &mut record.nanoseconds;
        self.cells += u64::from(!times.contains_key(&function));
        times.entry(function).or_default();
        seen.node = if has_room || times.contains_key(&seen.node) { seen.node } else { function };
        self.details += u64::from(!times.contains_key(&seen.node));
        *times.entry(seen.node).or_default() += sample.period;
        self.times.processes.entry(seen.slot.birth).or_default().nanoseconds += sample.period;
        (self.count, self.seconds) = (self.count + 1, self.seconds + 1e-9 * sample.period as f64);
        Some(seen)
    }

    /// For a stack that stands for no time. Gives its node, which is in perfrig's own code.
    pub fn add_stack(&mut self, sample: &Sample) -> Option<u32> {
        let (ids, time) = ([sample.pid, sample.thread], sample.time);
        let (cursor, mut frames) = (Cursor::new(sample.registers, sample.stack)?, Frames::new());
        self.walk(ids, time, cursor, live_since(time), &mut frames);
        let process = self.living.sampled(sample.pid, sample.thread, time);
        self.python.weave(process, &self.modules, &mut frames, sample.python);
        self.enter(ids, time, frames, Mode::User).map(|(seen, _)| seen.node)
    }

    /// The part of a thread's stack that most walks need.
    pub fn copy_stack(&mut self, [pid, tid]: [u32; 2], time: u64, stack_pointer: u64) -> Vec<u8> {
        self.living.sampled(pid, tid, time).memory.piece(pid, stack_pointer)
    }

    /// `cursor` is `None` if the thread's registers could not be read. `is_still` tells whether the
    /// thread has not run since.
    pub fn add_blocked(
        &mut self,
        ids: [u32; 2],
        time: u64,
        cursor: Option<Cursor>,
        is_still: impl FnOnce() -> bool,
    ) -> Option<Seen> {
        let mut frames = Vec::with_capacity(32);
        match cursor {
            Some(cursor) => self.walk(ids, time, cursor, Live::Same, &mut frames),
            None => frames.push(Frame::UnknownCallers.into()),
        }
        let ([pid, tid], process) = (ids, self.living.sampled(ids[0], ids[1], time));
        if let Some(python) = &mut process.python {
            let read = |address, bytes: &mut [u8]| process.memory.read(pid, address, bytes);
            let stack = python.capture(&read, tid);
            if !is_still() {
                return None;
            }
            self.python.weave(process, &self.modules, &mut frames, stack.as_deref().map(Stack));
        }
        self.enter(ids, time, frames, Mode::SystemCall).map(|(seen, _)| seen)
    }

    /// For a stack that the program has unwound itself: each return address with its stack pointer.
    pub fn add_callers(
        &mut self,
        [pid, tid]: [u32; 2],
        time: u64,
        callers: impl Iterator<Item = (u64, u64)> + Clone,
        is_whole: bool,
        python: Option<Stack>,
    ) -> Option<Seen> {
        self.living.get(pid)?;
        let process = self.living.sampled(pid, tid, time);
        let is_told = self.reach.as_ref().is_some_and(|reach| reach.has_all_cpus);
        if !is_told && callers.clone().any(|(address, _)| process.space.find(address).is_none()) {
            process.read_space_now(pid, time);
        }
        let mut frames = frames_at(callers, is_whole, pid, process, &mut self.modules);
        self.python.discover(process, &self.modules, &frames);
        self.python.weave(process, &self.modules, &mut frames, python);
        self.enter([pid, tid], time, frames, Mode::User).map(|(seen, _)| seen)
    }

    fn walk(
        &mut self,
        [pid, thread]: [u32; 2],
        time: u64,
        cursor: Cursor,
        live: Live,
        frames: &mut Frames,
    ) {
        let (process, depth) = (self.living.sampled(pid, thread, time), frames.len());
        let (modules, sizes, generated) = (&mut self.modules, &mut self.sizes, &mut self.generated);
        let is_mapped = Walk { pid, process, modules, sizes, live, generated, time }
            .run(cursor.clone(), frames);
        let is_told = self.reach.as_ref().is_some_and(|reach| reach.has_all_cpus);
        if !is_mapped && !is_told && process.read_space(pid, time) {
            frames.truncate(depth);
            Walk { pid, process, modules, sizes, live, generated, time }.run(cursor, frames);
        }
        self.python.discover(process, modules, frames);
    }

    fn has_room(&self) -> bool {
        self.details < MOST_DETAILS.min(self.path_limit)
    }

    /// Also gives the stack's node without instructions.
    fn enter(
        &mut self,
        [pid, tid]: [u32; 2],
        time: u64,
        mut frames: Frames,
        mode: Mode,
    ) -> Option<(Seen, u32)> {
        let (runtime, is_runtimes_thread) = runtime_of(&frames, &self.modules);
        let primitive = primitive_of(&frames, mode, &mut self.modules, &self.python);
        let is_whole = matches!(
            frames.last(),
            Some(Walked { frame: Frame::Code { .. } | Frame::Python(_), .. })
        );
        let has_room = self.has_room();
        let process = self.living.sampled(pid, tid, time);
        let (program, is_master) = (self.programs.number(process.program.as_ref()?), tid == pid);
        let is_servant = process.python.is_some() && self.python.is_servant(&frames, is_master);
        // A program that is only linked with Python may still call a function of its.
        let runs_script = |it: &Walked| matches!(it.frame, Frame::Python(frame) if frame != PythonFrame::Interpreter);
        if process.python.is_some()
            && (frames.iter().any(runs_script) || is_python_file(self.programs[program].as_ref()))
        {
            self.python.programs.insert(program);
        }
        let is_mark =
            |it: &Walked| matches!(it.frame, Frame::Kernel | Frame::Python(PythonFrame::Bytecode));
        let innermost = 1 + usize::from(frames.first().is_some_and(is_mark));
        if self.paths.max(self.cells) >= self.path_limit && frames.len() > innermost {
            frames.truncate(innermost);
            frames.push(Frame::Collapsed.into());
        }
        frames.push(Frame::Root { program, is_master }.into());
        let before = self.tree.list().len();
        let function = frames.iter().rfold(None, |parent, Walked { frame, .. }| {
            Some(self.tree.number(&Node { parent, frame: *frame, instruction: None }))
        })?;
        let between = self.tree.list().len();
        let detailed =
            frames.iter().try_rfold(None, |parent, &Walked { frame, instruction, .. }| {
                let node = Node { parent, frame, instruction };
                if has_room { Some(self.tree.number(&node)) } else { self.tree.find(&node) }
                    .map(Some)
            });
        self.paths += (between - before) as u64;
        self.details += (self.tree.list().len() - between) as u64;

        let record = self.times.processes.entry(process.birth).or_default();
        if process.uses_mpi && !record.uses_mpi {
            (record.uses_mpi, record.mpi) = (true, living::mpi_rank(pid));
        }
        let place = match process.threads.get_mut(&tid).filter(|_| !is_master) {
            Some((birth, place)) => *place.get_or_insert_with(|| record.add_thread(*birth)),
            None => 0,
        };
        (record.threads[0].tid, record.is_fork) = (pid, process.is_fork);
        if record.threads[place].tid == 0 {
            record.threads[place].tid = tid;
        }
        let node = detailed.flatten().unwrap_or(function);
        let outward = || std::iter::successors(Some(node), |inner| self.tree[*inner].parent);
        let caller = outward().nth(runtime.map_or(1, |(_, depth)| depth)).unwrap_or(node);
        let runtime = runtime.map(|(library, _)| library);
        let slot = Slot { birth: process.birth, place };
        let is_runtimes_thread = is_runtimes_thread && is_whole && !is_master;
        let was_asked_for = is_runtimes_thread && process.asks_for_threads(pid);
        Some((
            Seen {
                node,
                slot,
                mode,
                runtime,
                caller,
                is_runtimes_thread,
                was_asked_for,
                is_servant,
                primitive,
                is_whole,
            },
            function,
        ))
    }
}
