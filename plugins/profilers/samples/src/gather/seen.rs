//! What a stack tells without names.

use super::modules::Modules;
use super::pythons::Pythons;
use super::times::Slot;
use super::walk::{Frame, Frames, Walked};
use crate::library::{Library, Primitive};
use crate::python::Role;
use crate::record::Mode;

#[derive(Clone, Copy)]
pub struct Seen {
    pub node: u32,
    pub slot: Slot,
    pub mode: Mode,
    /// MPI, OpenMP or a GPU's driver, if the thread is inside one.
    pub runtime: Option<Library>,
    /// The node that has called that, or else the innermost function.
    pub caller: u32,
    /// Whether the thread is that runtime's own or perfrig's, with none of the program's code on its stack.
    pub is_runtimes_thread: bool,
    /// For such a thread of OpenMP: whether `OMP_NUM_THREADS` has asked for more than one.
    pub was_asked_for: bool,
    /// As in [`Pythons::is_servant`].
    pub is_servant: bool,
    pub primitive: Option<Primitive>,
    /// Whether the stack reaches the thread's first function.
    pub is_whole: bool,
}

/// The runtime that the thread is inside, with the depth of the frame that has called it, and
/// whether none has.
pub fn runtime_of(frames: &Frames, modules: &Modules) -> (Option<(Library, usize)>, bool) {
    let library = |walked: &Walked| match walked.frame {
        Frame::Code { module, .. } => modules.list[module as usize].library,
        Frame::Python(_) | Frame::Generated { .. } => Library::Other,
        _ => Library::System,
    };
    let is_callers = |library| library == Library::Other;
    let inner = frames.iter().map(library).take_while(|library| !is_callers(*library));
    let is_runtime = |it: &Library| matches!(it, Library::Mpi | Library::OpenMp | Library::Gpu);
    // MPI runs other libraries' code, such as libevent's.
    let in_mpi = frames.iter().rposition(|frame| library(frame) == Library::Mpi);
    let found = in_mpi.map(|depth| (Library::Mpi, depth));
    let found = found.or_else(|| inner.zip(0..).find(|(library, _)| is_runtime(library)));
    let Some((runtime, depth)) = found else {
        let mut libraries = frames.iter().map(library);
        let is_perfrigs =
            !libraries.clone().any(is_callers) && libraries.any(|it| it == Library::Perfrig);
        return (None, is_perfrigs);
    };
    let caller = frames.iter().skip(depth).position(|frame| is_callers(library(frame)));
    (Some((runtime, caller.map_or(frames.len(), |above| depth + above))), caller.is_none())
}

/// A program's own symbols are slow to search, so that is done only for a thread in the kernel
/// that has not come there through the C library's own locks.
pub fn primitive_of(
    frames: &Frames,
    mode: Mode,
    modules: &mut Modules,
    python: &Pythons,
) -> Option<Primitive> {
    if python.functions_in(frames).next().is_some_and(|it| it.role == Some(Role::Join)) {
        return Some(Primitive::Join);
    }
    let mut found = None;
    for (depth, Walked { frame, instruction, .. }) in frames.iter().enumerate().take(6) {
        let (Frame::Code { module, .. }, Some(address)) = (frame, instruction) else { break };
        let is_static =
            matches!(frames[0].frame, Frame::Code { module: first, .. } if first == *module);
        let module = &mut modules.list[*module as usize];
        let is_worth_it = mode != Mode::User && found.is_none() && (depth < 2 || is_static);
        if module.library != Library::System && !is_worth_it {
            break;
        }
        found = found.or_else(|| module.primitive_at(*address));
    }
    found
}
