//! Finds the processes that are Python, and gives their stacks the Python frames.

use std::collections::{BTreeSet, HashSet};

use perfrig_python::Stack;

use super::living::Process;
use super::modules::Modules;
use super::walk::{Frame, Frames, Walked};
use crate::python::{
    Function, Functions, Native, PythonFrame, PythonProcess, Role, Woven, is_python_file, weave,
};

#[derive(Default)]
pub struct Pythons {
    pub functions: Functions,
    /// The programs of which a process had a known interpreter.
    pub programs: HashSet<u32>,
    /// About interpreters that are not known.
    pub caveats: BTreeSet<String>,
    /// The CPU time of the samples that had Python frames read.
    pub seconds: f64,
    /// The same, with each sample's time multiplied by its number of Python frames.
    frame_seconds: f64,
}

impl Pythons {
    pub fn count_sample(&mut self, frames: &Frames, period: u64) {
        let seconds = 1e-9 * period as f64;
        self.frame_seconds += seconds * self.functions_in(frames).count() as f64;
        self.seconds += seconds;
    }

    pub fn mean_depth(&self) -> u64 {
        (self.frame_seconds / self.seconds) as u64
    }

    /// The Python functions among the frames, the innermost first.
    pub fn functions_in<'a>(&'a self, frames: &'a Frames) -> impl Iterator<Item = &'a Function> {
        frames.iter().filter_map(|walked| match walked.frame {
            Frame::Python(frame) => self.functions.get(frame),
            _ => None,
        })
    }

    /// Whether a thread of a Python process only serves others: it is a library's own, as those of
    /// OpenBLAS are, or it waits in one of the processes that `multiprocessing` keeps beside a pool, or it
    /// loads data for PyTorch and is ahead.
    pub fn is_servant(&self, frames: &Frames, is_main: bool) -> bool {
        let is_librarys = !frames.iter().any(|walked| matches!(walked.frame, Frame::Python(_)));
        let mut from_get = self.functions_in(frames).skip_while(|it| it.role != Some(Role::Get));
        is_librarys && !is_main
            || from_get.nth(1).is_some_and(|it| it.role == Some(Role::Loader))
            || self.functions_in(frames).take(2).any(|it| it.role == Some(Role::Service))
    }

    /// Takes note if the interpreter is among the frames.
    pub fn discover(&mut self, process: &mut Process, modules: &Modules, frames: &Frames) {
        let binary = |walked: &Walked| match walked.frame {
            Frame::Code { module, .. } => {
                Some((module, modules.list[module as usize].python.as_ref()?))
            }
            _ => None,
        };
        if process.python.is_none()
            && let Some((number, binary)) = frames.iter().find_map(binary)
        {
            let shift = |(start, offset): (u64, u64)| {
                Some(start.wrapping_sub(modules.list[number as usize].data_address([offset, 0])?))
            };
            match binary.why_no_frames() {
                Some(why) => _ = self.caveats.insert(why),
                None => {
                    let shift = process.space.start_of(number).and_then(shift);
                    process.python = shift.map(|shift| PythonProcess::new(number, binary, shift));
                }
            }
        }
    }

    /// `stack` is `None` if it could not be read.
    pub fn weave(
        &mut self,
        process: &Process,
        modules: &Modules,
        frames: &mut Frames,
        stack: Option<Stack>,
    ) {
        let Some(number) = process.python.as_ref().map(|python| python.module) else { return };
        let module = &modules.list[number as usize];
        let Some(binary) = &module.python else { return };
        frames.retain(|it| !matches!(it.frame, Frame::Generated { is_python_stub: true, .. }));
        let unknown = frames.pop_if(|last| last.frame == Frame::UnknownCallers);
        let native = |(place, walked): (usize, &Walked)| {
            let is_own =
                |module: u32| module == number || modules.list[module as usize].is_python_file;
            let in_interpreter = match walked.frame {
                // It goes with the C library's start-up frames.
                Frame::Code { module, address, .. }
                    if address == Some(modules.list[module as usize].entry_point) =>
                {
                    None
                }
                Frame::Code { module, .. } if is_own(module) => {
                    Some(walked.instruction.filter(|_| module == number).unwrap_or(0))
                }
                _ => None,
            };
            Native {
                in_interpreter,
                top: frames.get(place + 1).map_or(u64::MAX, |it| it.stack_pointer),
            }
        };
        let natives: Vec<Native> = frames.iter().enumerate().map(native).collect();
        let keeps_own = !module.is_python_file;
        let woven =
            weave(&natives, unknown.is_none(), stack, binary, keeps_own, &mut self.functions);
        // In the interpreter's own program, nothing that matters lies beyond the Python frames.
        let is_mended = stack.is_some()
            && matches!(
                woven.last(),
                Some(Woven::Python(PythonFrame::Function(_) | PythonFrame::Import, _))
            )
            && process.program.as_ref().is_some_and(|name| is_python_file(name.as_ref()));
        let is_told = is_mended || woven.last() == Some(&Woven::Cut);
        let frame = |woven| match woven {
            Woven::Native(place) => frames[place],
            Woven::Python(frame, line) => {
                Walked { instruction: line.map(Into::into), ..Frame::Python(frame).into() }
            }
            Woven::Cut => Frame::UnknownCallers.into(),
        };
        *frames = woven.into_iter().map(frame).chain(unknown.filter(|_| !is_told)).collect();
    }
}
