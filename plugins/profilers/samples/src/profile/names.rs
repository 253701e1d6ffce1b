//! Looks up the functions and lines that are in the tree.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use perfrig_symbols::{Binary, Function, Lines, Lookup};

use crate::gather::{Frame, Module, Object, Stacks};
use crate::library::{Library, is_installed};

/// The module of generated code, and its name if it has none.
pub const GENERATED: &str = "[generated code]";

pub struct Code<'a> {
    pub function: Function,
    pub module: u32,
    pub path: &'a Path,
    pub library: Library,
    pub is_in_program: bool,
    pub is_entry_point: bool,
    /// Whether its file also has CPython.
    pub is_beside_python: bool,
    /// If not, its name is made of its file's.
    pub has_symbol: bool,
}

#[derive(Default)]
pub struct Codes<'a> {
    pub functions: HashMap<Frame, Code<'a>>,
    /// By function and instruction.
    pub lines: HashMap<(Frame, u64), Lines>,
    /// The name of each object that was waited for. It may be empty.
    pub objects: Vec<String>,
}

fn unnamed(module: &Module, start: Option<u64>) -> Function {
    let file = module.path.file_name().unwrap_or_default().to_string_lossy();
    let name = match start {
        Some(start) => return Function::at(&module.path, start),
        None => format!("[{}]", file.trim_matches(['[', ']'])),
    };
    Function { mangled_name: name.clone(), name, ..Function::default() }
}

pub fn is_python_package(path: &Path) -> bool {
    let is_in_conda = || path.ancestors().nth(2).is_some_and(|it| it.join("conda-meta").exists());
    path.to_string_lossy().contains("/lib/python3.") || is_in_conda()
}

fn name_objects(stacks: &Stacks) -> Vec<String> {
    let mut wanted: BTreeMap<u32, BTreeSet<u64>> = BTreeMap::new();
    for object in stacks.objects.list() {
        if let Object::Variable { module, address } = object {
            wanted.entry(*module).or_default().insert(*address);
        }
    }
    let look_up = |(number, addresses): (u32, BTreeSet<u64>)| {
        let module = &stacks.modules.list[number as usize];
        Some((number, Binary::with_names(&*module.file()?, &module.path)?.variables(&addresses)))
    };
    let names: HashMap<_, _> = wanted.into_iter().filter_map(look_up).collect();
    let name = |object: &Object| match object {
        Object::Unnamed => None,
        Object::Named(name) => Some(name.clone()),
        Object::Variable { module, address } => names.get(module)?.get(address).cloned(),
    };
    stacks.objects.list().iter().map(|object| name(object).unwrap_or_default()).collect()
}

impl<'a> Codes<'a> {
    pub fn look_up(stacks: &'a Stacks, with_sources: bool) -> Self {
        let mut wanted: BTreeMap<u32, HashMap<Frame, HashSet<u64>>> = BTreeMap::new();
        for (_, node) in stacks.tree.iter() {
            if let Frame::Code { module, .. } = node.frame {
                wanted
                    .entry(module)
                    .or_default()
                    .entry(node.frame)
                    .or_default()
                    .extend(node.instruction);
            }
        }
        let mut codes = Self { objects: name_objects(stacks), ..Self::default() };
        for (_, node) in stacks.tree.iter().filter(|(_, it)| matches!(it.frame, Frame::Python(_))) {
            let lines =
                |line| ((node.frame, line), Lines { line: Some(line as u32), ..Lines::default() });
            codes.lines.extend(node.instruction.map(lines));
        }
        for (number, frames) in wanted {
            let module = &stacks.modules.list[number as usize];
            let (path, library) = (&*module.path, module.library);
            // The debug information of the system's libraries is large and compressed.
            let is_own =
                library == Library::Other && (module.has_interpreter || !is_installed(path));
            let is_pythons = module.is_python_file
                || !stacks.python.programs.is_empty() && is_python_package(path);
            let with_sources = with_sources && is_own && !is_pythons;
            let address = |frame: &Frame| {
                if let Frame::Code { address, .. } = frame { *address } else { None }
            };
            let addresses = frames.keys().filter_map(address).collect();
            let name_all = |lookup: &Lookup| {
                for (frame, instructions) in frames {
                    let Frame::Code { address, is_function, .. } = frame else { continue };
                    let found = address.and_then(|address| lookup.function(address, false));
                    let has_symbol = found.is_some();
                    let function =
                        found.unwrap_or_else(|| unnamed(module, address.filter(|_| is_function)));
                    for instruction in
                        instructions.into_iter().filter(|_| !function.file.is_empty())
                    {
                        codes
                            .lines
                            .insert((frame, instruction), lookup.lines(instruction, &function));
                    }
                    let is_in_program = module.has_interpreter && library == Library::Other;
                    let is_entry_point = address == Some(module.entry_point);
                    let code = Code {
                        function,
                        module: number,
                        path,
                        library,
                        is_in_program,
                        is_entry_point,
                        is_beside_python: module
                            .python
                            .as_ref()
                            .is_some_and(|it| it.version.is_known()),
                        has_symbol,
                    };
                    codes.functions.insert(frame, code);
                }
            };
            let binary = module.file().and_then(|file| Binary::with_names(&file, path));
            Binary::look_up(binary.as_ref(), addresses, with_sources, name_all);
        }
        codes
    }
}
