//! What a Python program's time at a place is spent on.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfrig_profile::OwnFrames;
use perfrig_profile::marks::{CUDA_PARADIGM, THREADS};
use perfrig_sdk::account::{Activity, Place, PythonPart};
use perfrig_sdk::profile::{self, FrameKind, Profile};
use perfrig_symbols::Function;

use super::names::{Code, GENERATED};
use crate::gather::{Frame, Node, Stacks};
use crate::library::{Library, without_variant};
use crate::python::PythonFrame;
use crate::watch::Ledger;

const INTERPRETER: &str = "[Python interpreter]";
const STANDARD_LIBRARY: &str = "[Python's standard library]";
/// A stripped interpreter's stacks do not tell the two apart.
const BUILT_IN: &str = "a built-in function or the garbage collector";
const IMPORT_FILE: &str = "<frozen importlib>";
/// Bytecode keeps the interpreter in its loop for a good part of the time, and a long call of a
/// built-in function for next to none.
const LEAST_LOOP_SHARE: f64 = 0.04;
const FEWEST_SAMPLES: u64 = 15;

/// For a program that has CPython linked into it. What the interpreter calls there is its own too,
/// unless its source is the user's.
pub fn is_interpreters(code: &Code, is_called_by_it: bool) -> bool {
    let Function { name, file, .. } = &code.function;
    let is_its_file = ["Python/", "Objects/", "Modules/", "Parser/", "Include/"]
        .iter()
        .any(|it| file.contains(it));
    code.is_beside_python
        && (name.trim_start_matches('_').starts_with("Py") && file.is_empty()
            || is_its_file && name.contains("Py")
            || is_called_by_it && (file.is_empty() || is_its_file))
}

/// `None` for what counts as its caller. It `is_first` if no caller is the interpreter's.
pub fn frame_of(
    frame: PythonFrame,
    caller: &profile::Frame,
    stacks: &Stacks,
    is_first: bool,
) -> Option<profile::Frame> {
    Some(match frame {
        PythonFrame::Function(_) => {
            let function = stacks.python.functions.get(frame)?;
            // Most packages' files have one name.
            let name = match function.name == "<module>" && caller.file == IMPORT_FILE {
                true => format!("<module {}>", module_name(&function.file)),
                false => function.name.clone(),
            };
            let mut frame = profile::Frame::interpreted(&name, &function.file);
            (frame.line, frame.module) = (Some(function.first_line), package_of(&function.file));
            frame
        }
        PythonFrame::Import => {
            let mut frame = profile::Frame::interpreted("import", IMPORT_FILE);
            frame.module = STANDARD_LIBRARY.into();
            frame
        }
        PythonFrame::Interpreter if is_first => {
            profile::Frame::named(INTERPRETER, "compiler", "artificial")
        }
        PythonFrame::Unread => {
            let mut frame = profile::Frame::artificial("[Python frames not read]");
            frame.kind = FrameKind::UnknownCallers;
            frame
        }
        PythonFrame::Interpreter | PythonFrame::Bytecode => return None,
    })
}

/// What is below the innermost Python frame of a stack.
#[derive(Default)]
struct Below {
    /// That frame with its line.
    line: Option<(PythonFrame, Option<u64>)>,
    is_in_loop: bool,
    /// The innermost module that is neither the interpreter's nor the C library.
    library: Option<u32>,
    is_python_process: bool,
}

pub struct Parts<'a> {
    stacks: &'a Stacks,
    /// For each line, its samples in the interpreter, and those of them in the loop.
    lines: HashMap<(PythonFrame, Option<u64>), [u64; 2]>,
}

impl<'a> Parts<'a> {
    pub fn new(stacks: &'a Stacks, ledger: &Ledger) -> Self {
        let mut parts = Self { stacks, lines: HashMap::new() };
        let all = ledger.sampled.iter().filter(|_| !stacks.python.programs.is_empty());
        for (doing, sum) in all.filter(|(doing, _)| doing.activity == Activity::Computing) {
            let below = doing.node.map(|node| parts.below(node)).unwrap_or_default();
            if let Some(line) = below.line.filter(|_| below.library.is_none()) {
                let [all, in_loop] = parts.lines.entry(line).or_default();
                *all += sum.samples;
                *in_loop += if below.is_in_loop { sum.samples } else { 0 };
            }
        }
        parts
    }

    fn below(&self, node: u32) -> Below {
        let (tree, mut below) = (&self.stacks.tree, Below::default());
        for number in std::iter::successors(Some(node), |inner| tree[*inner].parent) {
            let Node { frame, instruction, .. } = tree[number];
            match frame {
                Frame::Root { program, .. } => {
                    below.is_python_process = self.stacks.python.programs.contains(&program)
                }
                _ if below.line.is_some() => {}
                Frame::Python(PythonFrame::Bytecode) => below.is_in_loop = true,
                Frame::Python(PythonFrame::Interpreter) => {}
                Frame::Python(frame) => below.line = Some((frame, instruction)),
                Frame::Code { module: number, .. } => {
                    let module = &self.stacks.modules.list[number as usize];
                    let is_basic = module.python.is_some() || is_basic(&module.path);
                    below.library = below.library.or((!is_basic).then_some(number));
                }
                Frame::Generated { site, .. } => {
                    below.library = below.library.or(Some(self.stacks.generated.site(site).module))
                }
                _ => {}
            }
        }
        below
    }

    fn is_built_in(&self, below: &Below) -> bool {
        let counts = below.line.and_then(|line| self.lines.get(&line));
        counts.is_some_and(|[all, in_loop]| {
            *all >= FEWEST_SAMPLES && (*in_loop as f64) < LEAST_LOOP_SHARE * *all as f64
        })
    }

    /// Completes the place of `node`, whose call path is `path`.
    pub fn describe(
        &self,
        place: &mut Place,
        activity: Activity,
        [node, path]: [u32; 2],
        profile: &Profile,
        owners: &OwnFrames,
    ) {
        let below = (!self.stacks.python.programs.is_empty()).then(|| self.below(node));
        let Some(below) = below.filter(|below| below.is_python_process) else { return };
        let own = owners.of(path);
        place.is_installed = owners.is_installed(path);
        let frames = |last: Option<u32>| {
            let paths = profile.stack(path).take_while(move |inner| Some(*inner) != last);
            Vec::from_iter(paths.map(|inner| profile.frame_of(inner)))
        };
        let callees = frames(own);
        let is_script = |frame: &profile::Frame| frame.kind == FrameKind::Interpreted;
        let own_is_script = own.is_some_and(|own| is_script(profile.frame_of(own)));
        let is_bare = below.library.is_none();
        let is_interpreter = activity == Activity::Computing && is_bare && own_is_script;
        // A module of the user's own may do its work while it is imported.
        let import = import_in(&frames(own.filter(|_| !place.is_installed)));
        let part = match below.line {
            Some((PythonFrame::Unread, _)) => PythonPart::Unknown,
            // As `MPI_Init` does in mpi4py's import.
            _ if activity == Activity::Mpi => PythonPart::Native,
            _ if import.is_some() => PythonPart::Imports,
            _ if is_interpreter && !self.is_built_in(&below) => PythonPart::Interpreted,
            _ => PythonPart::Native,
        };
        // Such as a function of Numba's, which people know by its own name.
        let compiled = callees.iter().rfind(|it| it.module == GENERATED && it.name != GENERATED);
        let call = match activity {
            Activity::Mpi => native_call(&callees),
            _ if part == PythonPart::Imports => import,
            _ if callees.iter().any(|frame| frame.name == INTERPRETER) && own.is_none() => {
                let is_thread = callees.iter().any(|frame| frame.name == THREADS);
                Some(
                    if is_thread { "a thread's start or end" } else { Place::PYTHONS_START }.into(),
                )
            }
            _ if own_is_script && compiled.is_some() => compiled.map(|frame| frame.name.clone()),
            _ if !own_is_script => None,
            _ if callees.iter().copied().any(is_script) => {
                let inward = || callees.iter().rev().filter(|it| is_script(it));
                let public = inward().find(|it| !is_wrapper(it));
                public.or(inward().next()).map(|it| it.name.clone())
            }
            Activity::Computing if part == PythonPart::Interpreted => Some(String::new()),
            Activity::Computing if is_bare => Some(BUILT_IN.into()),
            Activity::Sleep if is_bare => Some("time.sleep".into()),
            Activity::Lock | Activity::Condition if is_bare => Some(String::new()),
            _ => native_call(&callees),
        };
        place.python = Some(part);
        call.into_iter().for_each(|call| place.call = call);
        let library =
            below.library.filter(|_| part == PythonPart::Native && activity != Activity::Mpi);
        let name = |module: u32| match self.stacks.modules.list[module as usize].path.file_name() {
            Some(name) if name != "anon" => name.to_string_lossy().into(),
            _ => "generated code".to_string(),
        };
        place.library = library.map(name).unwrap_or_default();
    }
}

/// Whether it is what a decorator puts around a library's function.
fn is_wrapper(frame: &profile::Frame) -> bool {
    let name = frame.name.rsplit('.').next().unwrap_or_default();
    frame.file.starts_with('<') && !frame.file.starts_with("<frozen ")
        || frame.name.contains("<locals>")
        || name.starts_with('_') && !name.ends_with("__")
}

/// The outermost import among the frames, as in `import numpy`.
fn import_in(frames: &[&profile::Frame]) -> Option<String> {
    let import = frames.iter().rposition(|frame| frame.file == IMPORT_FILE)?;
    let mut inward = frames[..import].iter().rev();
    let name = inward.find_map(|frame| frame.name.strip_prefix("<module")?.strip_suffix('>'));
    Some(format!("import{}", name.unwrap_or_default()))
}

/// Whether code is the C library's or the standard library's, and so as good as the interpreter's.
fn is_basic(module: &Path) -> bool {
    matches!(Library::of(module), Library::System | Library::Loader | Library::Perfrig)
        || module.parent().is_some_and(|folder| folder.ends_with("lib-dynload"))
        || module.file_name().is_some_and(|name| {
            ["libm.", "libm-", "libffi."]
                .iter()
                .any(|it| name.as_bytes().starts_with(it.as_bytes()))
        })
}

/// What a Python line has called, of these frames below it. An extension's outermost functions only
/// take the arguments apart, so it goes by its package's name.
fn native_call(frames: &[&profile::Frame]) -> Option<String> {
    let inward = || frames.iter().rev().filter(|frame| frame.role != "artificial");
    let in_library = inward().find(|frame| !is_basic(frame.module.as_ref()));
    let in_system = inward().find(|frame| Library::of(frame.module.as_ref()) == Library::System);
    let frame = inward()
        .find(|frame| ["mpi", CUDA_PARADIGM].contains(&frame.paradigm.as_str()))
        .or(in_library)
        .or(in_system)?;
    let package =
        frame.module.rsplit_once("-packages/").and_then(|(_, it)| it.split(['/', '.']).next());
    let name = Some(without_variant(&frame.name)).filter(|_| frame.address.is_none());
    Some(package.or(name).unwrap_or_default().into())
}

/// The folder of an installed package, and else the file itself.
fn package_of(file: &str) -> String {
    match file.rsplit_once("-packages/") {
        Some((root, rest)) => format!("{root}-packages/{}", rest.split('/').next().unwrap_or(rest)),
        None if file.starts_with("<frozen ") || file.contains("/lib/python3.") => {
            STANDARD_LIBRARY.into()
        }
        None => file.into(),
    }
}

/// As an `import` would write it, as far as its file tells.
fn module_name(file: &str) -> String {
    let file = file.strip_prefix("<frozen ").and_then(|it| it.strip_suffix('>')).unwrap_or(file);
    let file = file.strip_suffix(".py").unwrap_or(file);
    let parts: Vec<&str> = file.strip_suffix("/__init__").unwrap_or(file).split('/').collect();
    let is_root = |part: &&str| part.ends_with("-packages") || part.starts_with("python3.");
    let root = parts.iter().rposition(is_root).map_or(parts.len() - 1, |root| root + 1);
    parts[root..].join(".")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_module_is_named_after_its_file() {
        for (file, name) in [
            ("/e/lib/python3.12/site-packages/scipy/linalg/__init__.py", "scipy.linalg"),
            ("/usr/lib/python3/dist-packages/six.py", "six"),
            ("/usr/lib/python3.11/email/parser.py", "email.parser"),
            ("/u/project/model/__init__.py", "model"),
            ("<frozen os>", "os"),
        ] {
            assert_eq!(super::module_name(file), name);
        }
    }
}
