//! Adds samples up as they come, so that memory does not grow with the length of the run.

mod ledger;
mod living;
mod modules;
mod space;

use perfrig_runtime::Numbered;

pub use self::ledger::{Ledger, Process, Thread};
use self::living::Living;
pub use self::modules::Module;
use self::modules::Modules;
use self::space::{Origin, Space};
use crate::kernel::{Reach, Record, Sample};
use crate::profile::Library;
use crate::unwind::{Cursor, Step};

const MOST_FRAMES: usize = 400;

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

/// All that a sampler has seen.
#[derive(Default)]
pub struct Samples {
    pub(crate) count: u64,
    pub(crate) seconds: f64,
    /// Each node's parent, which comes earlier, and its frame.
    pub(crate) tree: Numbered<(Option<u32>, Frame)>,
    pub(crate) programs: Numbered<String>,
    pub(crate) ledger: Ledger,
    pub(crate) modules: Modules,
    pub(crate) reach: Reach,
    pub(crate) path_limit: u64,
    pub(crate) has_lost_records: bool,
    pub(crate) was_throttled: bool,
    /// Nodes with time, counted for each thread.
    cells: u64,
    living: Living,
}

impl Samples {
    pub(crate) fn new(path_limit: u64, reach: Reach) -> Self {
        Self { path_limit, reach, ..Self::default() }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn add(&mut self, record: Record) {
        match record {
            Record::Sample(sample) => self.add_sample(&sample),
            Record::Mapped { pid, range, offset, inode, path, time } => {
                self.living.map(pid, range, offset, Origin::new(path, inode, time));
            }
            Record::Exec { pid } => {
                self.living.exec(pid);
                self.modules.make_room();
            }
            Record::Started { pid, thread, parent } => self.living.start(pid, thread, parent),
            Record::Ended { pid, thread } => self.living.end(pid, thread, &mut self.ledger),
            Record::Lost => {
                self.has_lost_records = true;
                self.living.doubt(&mut self.ledger);
            }
            Record::Throttled => self.was_throttled = true,
        }
    }

    fn add_sample(&mut self, sample: &Sample) {
        let process = self.living.sampled(sample.pid, sample.thread, sample.time);
        let Some(program) = &process.program else { return };
        let is_master = sample.thread == sample.pid;
        let mut frames = walk(sample, &process.space, &mut self.modules);
        let innermost = 1 + usize::from(sample.in_kernel);
        if (self.tree.list.len() as u64).max(self.cells) >= self.path_limit
            && frames.len() > innermost
        {
            frames.truncate(innermost);
            frames.push(Frame::Collapsed);
        }
        let root = self
            .tree
            .number(&(None, Frame::Root { program: self.programs.number(program), is_master }));
        let node = frames
            .into_iter()
            .rfold(root, |parent, frame| self.tree.number(&(Some(parent), frame)));

        let record = self.ledger.processes.entry(process.birth).or_default();
        if process.uses_mpi && !record.uses_mpi {
            (record.uses_mpi, record.mpi) = (true, living::mpi_rank(sample.pid));
        }
        let place = match process.threads.get_mut(&sample.thread).filter(|_| !is_master) {
            Some((birth, place)) => *place.get_or_insert_with(|| record.add_thread(*birth)),
            None => 0,
        };
        let time = record.threads[place].nanoseconds.entry(node).or_default();
        self.cells += u64::from(*time == 0);
        *time += sample.period;
        (record.nanoseconds, record.is_fork) =
            (record.nanoseconds + sample.period, process.is_fork);
        (self.count, self.seconds) = (self.count + 1, self.seconds + 1e-9 * sample.period as f64);
    }
}

/// The innermost comes first.
fn walk(sample: &Sample, space: &Space, modules: &mut Modules) -> Vec<Frame> {
    let mut frames = Vec::with_capacity(32);
    frames.extend(sample.in_kernel.then_some(Frame::Kernel));
    let cursor = Cursor::new(sample.registers, sample.stack);
    // In `exec` and `exit`, the kernel works for code that is no longer there.
    let Some(mut cursor) =
        cursor.filter(|it| !sample.in_kernel || space.find(it.address()).is_some())
    else {
        return frames;
    };
    while let Some((origin, offset)) =
        space.find(cursor.address()).filter(|_| frames.len() < MOST_FRAMES)
    {
        let (number, module) = modules.of(origin, sample.pid);
        let address = module.address_of(offset);
        let stepped =
            module.table.as_mut().zip(address).and_then(|(table, at)| cursor.step(table, at));
        let is_signal = matches!(stepped, Some((_, Step::Caller))) && cursor.has_left_signal();
        if !is_signal && !address.is_some_and(|it| module.is_stub(it)) {
            let start = stepped.as_ref().map(|it| it.0);
            frames.push(Frame::Code {
                module: number,
                address: start.or(address),
                is_function: start.is_some(),
            });
        }
        match stepped {
            Some((_, Step::Caller)) => {}
            Some((_, Step::End)) => return frames,
            // The loader's entry point has no table.
            None if Library::of(&module.path) == Library::Loader => return frames,
            _ => break,
        }
    }
    frames.push(Frame::UnknownCallers);
    frames
}
