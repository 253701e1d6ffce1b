//! Looks up the functions and lines that are in the tree.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use perfrig_symbols::{Binary, Function, Lines, Lookup};

use crate::gather::{Frame, Module, Stacks};
use crate::library::Library;

pub struct Code<'a> {
    pub function: Function,
    pub module: u32,
    pub path: &'a Path,
    pub library: Library,
    pub is_in_program: bool,
    pub is_entry_point: bool,
    /// If not, its name is made of its file's.
    pub has_symbol: bool,
}

#[derive(Default)]
pub struct Codes<'a> {
    pub functions: HashMap<Frame, Code<'a>>,
    /// By function and instruction.
    pub lines: HashMap<(Frame, u64), Lines>,
}

/// Their debug information is large and compressed, and nobody edits those sources.
fn is_installed(path: &Path) -> bool {
    ["/usr/lib", "/usr/lib64", "/lib", "/lib64"].iter().any(|prefix| path.starts_with(prefix))
}

fn unnamed(module: &Module, start: Option<u64>) -> Function {
    let file = module.path.file_name().unwrap_or_default().to_string_lossy();
    let name = match start {
        Some(start) => return Function::at(&module.path, start),
        None if file.is_empty() || module.path == Path::new("//anon") => "[generated code]".into(),
        None => format!("[{}]", file.trim_matches(['[', ']'])),
    };
    Function { mangled_name: name.clone(), name, ..Function::default() }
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
        let mut codes = Self::default();
        for (number, frames) in wanted {
            let module = &stacks.modules.list[number as usize];
            let (path, library) = (&*module.path, Library::of(&module.path));
            let with_sources = with_sources && library == Library::Other && !is_installed(path);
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
