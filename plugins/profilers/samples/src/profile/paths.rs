//! From stacks to call paths. The C library's start-up frames go, and all that MPI, OpenMP or a
//! GPU's driver does for one call becomes one region.

use perfrig_profile::marks::{COLLAPSE_REGION, THREADS};
use perfrig_sdk::profile::{self, FrameKind, Profile};
use perfrig_symbols::{Outlined, outlined_from};

use super::names::{Code, Codes};
use super::python;
use crate::gather::{Frame, Stacks};
use crate::library::{self, Library};
use crate::python::PythonFrame;

#[derive(Clone, Copy, PartialEq)]
enum Within {
    /// Only the C library so far.
    StartUp {
        is_master: bool,
    },
    /// What is left of a stack that lacks its outer part. It may begin inside any library.
    Remnant,
    Program,
    /// `caller` is the path that entered the library, and `module` where it did.
    Mpi {
        caller: u32,
        module: u32,
        is_named: bool,
    },
    OpenMp {
        caller: u32,
        module: u32,
        runs_team: bool,
        is_entry: bool,
    },
    Gpu {
        caller: u32,
        is_named: bool,
    },
}

/// Where a node of the tree of stacks belongs.
#[derive(Clone, Copy)]
pub struct Position {
    pub path: u32,
    pub is_worker: bool,
    pub lacks_callers: bool,
    pub lacks_python: bool,
    /// Whether the node is code of its path's function, and not of something that counts as that.
    pub is_own: bool,
    /// Whether it is perfrig's own code, or what that calls in the C library.
    pub is_measuring: bool,
    /// Whether a Python frame is among its callers, and whether it is in the interpreter's own code.
    is_in_python: bool,
    is_interpreter: bool,
    within: Within,
}

#[derive(Default)]
pub struct Paths {
    /// It has functions, but no lines.
    pub tree: Profile,
    /// By node.
    pub positions: Vec<Position>,
    /// Without a driver, a name like CUDA's is the program's own.
    has_gpu: bool,
}

impl Paths {
    pub fn of(stacks: &Stacks, codes: &Codes) -> Self {
        let has_gpu = stacks.modules.list.iter().any(|module| module.library == Library::Gpu);
        let mut paths = Self { has_gpu, ..Self::default() };
        for (_, node) in stacks.tree.iter() {
            let outer = node
                .parent
                .map(|parent| Position { is_own: false, ..paths.positions[parent as usize] });
            let position = match (outer, node.frame) {
                (Some(outer), Frame::Code { .. }) => {
                    let code = &codes.functions[&node.frame];
                    match python::is_interpreters(code, outer.is_interpreter) {
                        true => paths.place_python(outer, PythonFrame::Interpreter, stacks),
                        false => {
                            paths.place_code(Position { is_interpreter: false, ..outer }, code)
                        }
                    }
                }
                (Some(outer), Frame::Python(frame)) => paths.place_python(outer, frame, stacks),
                (Some(outer), Frame::Generated { .. }) => {
                    let inner = Position { is_interpreter: false, ..outer };
                    codes.functions.get(&node.frame).map_or(outer, |it| paths.place_code(inner, it))
                }
                (Some(outer), Frame::Kernel) => paths.place_kernel(outer),
                (Some(outer), frame) => {
                    let lacks_callers = frame == Frame::UnknownCallers;
                    let name = if lacks_callers { "[unknown callers]" } else { COLLAPSE_REGION };
                    let mut unknown = profile::Frame::artificial(name);
                    unknown.kind = FrameKind::UnknownCallers;
                    Position {
                        lacks_callers,
                        ..paths.enter(outer, outer.path, &unknown, Within::Remnant)
                    }
                }
                (None, Frame::Root { program, is_master }) => {
                    paths.place_root(&stacks.programs[program], is_master)
                }
                (None, _) => paths.place_root("", true),
            };
            paths.positions.push(position);
        }
        paths
    }

    fn enter(
        &mut self,
        outer: Position,
        caller: u32,
        frame: &profile::Frame,
        within: Within,
    ) -> Position {
        let is_own = within == Within::Program;
        Position { path: self.tree.enter(Some(caller), frame, None), within, is_own, ..outer }
    }

    fn place_root(&mut self, program: &str, is_master: bool) -> Position {
        let mut path = self.tree.enter(None, &profile::Frame::program(program), None);
        if !is_master {
            path = self.tree.enter(Some(path), &profile::Frame::artificial(THREADS), None);
        }
        let within = Within::StartUp { is_master };
        Position {
            path,
            is_worker: false,
            lacks_callers: false,
            lacks_python: false,
            is_own: false,
            is_measuring: false,
            is_in_python: false,
            is_interpreter: false,
            within,
        }
    }

    fn place_python(&mut self, outer: Position, frame: PythonFrame, stacks: &Stacks) -> Position {
        let is_first = !outer.is_in_python && !outer.is_interpreter;
        let Some(region) =
            python::frame_of(frame, self.tree.frame_of(outer.path), stacks, is_first)
        else {
            return Position { is_interpreter: true, ..outer };
        };
        // It stands for the interpreter only where that runs no Python code.
        let is_replaced = outer.is_interpreter && !outer.is_in_python;
        let caller =
            self.tree.paths[outer.path].caller.filter(|_| is_replaced).unwrap_or(outer.path);
        let is_in_python = frame != PythonFrame::Interpreter;
        let lacks_python = outer.lacks_python || frame == PythonFrame::Unread;
        let outer = Position {
            is_in_python,
            lacks_python,
            is_interpreter: true,
            is_measuring: false,
            ..outer
        };
        self.enter(outer, caller, &region, Within::Program)
    }

    fn place_kernel(&mut self, outer: Position) -> Position {
        match outer.within {
            Within::Mpi { .. } | Within::OpenMp { .. } | Within::Gpu { .. } => outer,
            _ if outer.is_measuring => outer,
            _ => self.enter(
                outer,
                outer.path,
                &profile::Frame::named("[kernel]", "compiler", "artificial"),
                Within::Program,
            ),
        }
    }

    fn place_code(&mut self, outer: Position, code: &Code) -> Position {
        let (symbol, module) = (code.function.mangled_name.as_str(), code.module);
        if code.library == Library::Perfrig && code.has_symbol && library::passes_on(symbol) {
            return outer;
        }
        let is_measuring = code.library == Library::Perfrig
            || library::is_hook(symbol)
            || (outer.is_measuring && code.library == Library::System);
        let is_wrapper = code.library == Library::Perfrig && library::is_wrapper(symbol);
        let stands_for_libc = is_wrapper && !outer.is_measuring && outer.within == Within::Program;
        let outer = Position { is_measuring, ..outer };
        if stands_for_libc {
            return self.place_function(outer, outer.path, code);
        } else if is_measuring {
            return outer;
        }
        let call = library::mpi_call(symbol, code.library);
        let is_transport = code.library == Library::Transport && outer.within != Within::Program;
        let is_mpi = call.is_some() || code.library == Library::Mpi || is_transport;
        let enter_mpi = |paths: &mut Self, caller| {
            let within = Within::Mpi { caller, module, is_named: call.is_some() };
            paths.enter(outer, caller, &library::mpi_region(call.as_deref()), within)
        };
        let is_gpu = code.library == Library::Gpu
            || self.has_gpu && library::is_cuda_runtime(symbol, &code.function.file);
        let enter_gpu = |paths: &mut Self, caller| {
            let call = library::gpu_call(symbol);
            let within = Within::Gpu { caller, is_named: call.is_some() };
            paths.enter(outer, caller, &library::gpu_region(call), within)
        };
        match outer.within {
            // Such as a reduction's operator.
            Within::Mpi { module: entered, .. } if code.is_in_program && module != entered => {
                self.place_function(outer, outer.path, code)
            }
            Within::Mpi { caller, is_named: false, .. } if call.is_some() => {
                enter_mpi(self, caller)
            }
            Within::Mpi { .. } => outer,
            Within::Gpu { caller, is_named: false } if is_gpu => enter_gpu(self, caller),
            // Such as a function that a stream runs on the host.
            Within::Gpu { .. } if !is_gpu && code.is_in_program && code.has_symbol => {
                self.place_function(outer, outer.path, code)
            }
            Within::Gpu { .. } => outer,
            _ if is_gpu => enter_gpu(self, outer.path),
            Within::OpenMp { caller, .. } if is_mpi => enter_mpi(self, caller),
            Within::OpenMp { caller, module: entered, runs_team, is_entry } => {
                let outlined = code.function.outlined;
                if outlined.is_none() && (code.library != Library::Other || module == entered) {
                    // libgomp calls a team's body from its entry, and libomp through this.
                    let is_entry = symbol == "__kmp_invoke_microtask";
                    let within = Within::OpenMp {
                        caller,
                        module: entered,
                        runs_team: runs_team || is_entry,
                        is_entry,
                    };
                    return Position { within, ..outer };
                }
                match runs_team && is_entry && (outlined == Some(Outlined::Any) || !code.has_symbol)
                {
                    true => self.enter(outer, caller, &frame_of(code, true), Within::Program),
                    false => self.place_function(outer, caller, code),
                }
            }
            _ if is_mpi => enter_mpi(self, outer.path),
            within if code.library == Library::OpenMp || library::is_openmp(symbol) => {
                let is_worker = within == Within::StartUp { is_master: false };
                let runs_team = is_worker || library::starts_team(symbol);
                let within =
                    Within::OpenMp { caller: outer.path, module, runs_team, is_entry: true };
                let outer = Position { is_worker: outer.is_worker || is_worker, ..outer };
                self.enter(outer, outer.path, &library::openmp_region(symbol), within)
            }
            Within::StartUp { .. } if library::is_start_up(symbol) || is_unnamed_start(code) => {
                outer
            }
            within => {
                let goes_on = within == Within::Remnant && code.library == Library::System;
                let place = self.place_function(outer, outer.path, code);
                if goes_on { Position { within, ..place } } else { place }
            }
        }
    }

    fn place_function(&mut self, outer: Position, caller: u32, code: &Code) -> Position {
        let (region, above) = (frame_of(code, false), self.tree.frame_of(caller));
        let is_split = code.function.is_part && *above == region;
        let is_body = code.function.outlined == Some(Outlined::Any)
            && above.role == "parallel"
            && outer.within == Within::Program;
        match is_split || is_body {
            true => Position { path: caller, within: Within::Program, is_own: true, ..outer },
            false => self.enter(outer, caller, &region, Within::Program),
        }
    }
}

/// An OpenMP construct's name also tells the function that it stands in.
fn frame_of(code: &Code, is_parallel: bool) -> profile::Frame {
    let mut frame = code.function.frame(code.path, is_parallel);
    frame.name = library::public_name(&frame.name).into();
    frame.holder = outlined_from(&code.function).unwrap_or_default();
    if !frame.holder.is_empty() && frame.line.is_some() {
        frame.name += &format!(" in {}", frame.holder);
    }
    frame
}

fn is_unnamed_start(code: &Code) -> bool {
    code.is_entry_point
        || !code.has_symbol && matches!(code.library, Library::System | Library::Loader)
}
