//! What a Python program's time at a place is spent on.

use std::collections::HashMap;

use perfrig_profile::OwnFrames;
use perfrig_sdk::account::{Activity, Place, PythonPart};
use perfrig_sdk::profile::{self, FrameKind, Profile};
use perfrig_symbols::Function;

use super::names::Code;
use crate::gather::{Frame, Node, Stacks};
use crate::library::Library;
use crate::python::PythonFrame;
use crate::watch::Ledger;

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
pub fn frame_of(frame: PythonFrame, stacks: &Stacks, is_first: bool) -> Option<profile::Frame> {
    Some(match frame {
        PythonFrame::Function(number) => {
            let function = &stacks.python.functions.list[number as usize];
            let mut frame = profile::Frame::interpreted(&function.name, &function.file);
            frame.line = Some(function.first_line);
            frame
        }
        PythonFrame::Import => profile::Frame::interpreted("import", IMPORT_FILE),
        PythonFrame::Interpreter if is_first => {
            profile::Frame::named("[Python interpreter]", "compiler", "artificial")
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
                    let is_basic = module.python.is_some()
                        || matches!(
                            module.library,
                            Library::System | Library::Loader | Library::Perfrig
                        );
                    below.library = below.library.or((!is_basic).then_some(number));
                }
                _ => {}
            }
        }
        below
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
        // A module of the user's own may do its work while it is imported.
        let is_below_own = |inner: &u32| place.is_installed || Some(*inner) != own;
        let inner: Vec<_> =
            profile.stack(path).take_while(is_below_own).map(|it| profile.frame_of(it)).collect();
        let is_direct = !inner.iter().any(|frame| frame.kind == FrameKind::Interpreted);
        let is_built_in =
            below.line.and_then(|line| self.lines.get(&line)).is_some_and(|[all, in_loop]| {
                *all >= FEWEST_SAMPLES && (*in_loop as f64) < LEAST_LOOP_SHARE * *all as f64
            });
        let is_interpreter =
            activity == Activity::Computing && below.line.is_some() && below.library.is_none();
        let (part, call) = match inner.iter().rposition(|frame| frame.file == IMPORT_FILE) {
            _ if below.line.is_some_and(|line| line.0 == PythonFrame::Unread) => {
                (PythonPart::Unknown, None)
            }
            Some(import) => {
                let module = inner[..import].iter().rfind(|frame| frame.name == "<module>");
                let name = module.map(|frame| format!(" {}", module_name(&frame.file)));
                (PythonPart::Imports, Some(format!("import{}", name.unwrap_or_default())))
            }
            None if is_interpreter && is_built_in => {
                (PythonPart::Native, is_direct.then(|| "a built-in function".into()))
            }
            None if is_interpreter => (PythonPart::Interpreted, is_direct.then(String::new)),
            None if is_direct && below.line.is_some() && below.library.is_none() => {
                let call = match activity {
                    Activity::Sleep => Some("time.sleep".into()),
                    Activity::Lock | Activity::Condition => Some(String::new()),
                    _ => None,
                };
                (PythonPart::Native, call)
            }
            None => (PythonPart::Native, None),
        };
        place.python = Some(part);
        call.into_iter().for_each(|call| place.call = call);
        let library = below.library.filter(|_| part == PythonPart::Native);
        let name = library.and_then(|it| self.stacks.modules.list[it as usize].path.file_name());
        place.library = name.unwrap_or_default().to_string_lossy().into();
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
