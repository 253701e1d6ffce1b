//! Looks up the functions that are in the tree.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use perfrig_runtime::{Binary, Function};

use super::Library;
use crate::gather::{Frame, Module, Samples};

pub struct Code {
    pub function: Function,
    pub module: u32,
    pub library: Library,
    pub is_in_program: bool,
    pub is_entry_point: bool,
    /// If not, its name is made of its file's.
    pub has_symbol: bool,
}

/// Their debug information is large and compressed, and nobody edits those sources.
fn is_installed(path: &Path) -> bool {
    ["/usr/lib", "/usr/lib64", "/lib", "/lib64"].iter().any(|it| path.starts_with(it))
}

fn unnamed(module: &Module, start: Option<u64>) -> Function {
    let file = module.path.file_name().unwrap_or_default().to_string_lossy();
    let name = match start {
        Some(start) => format!("{file}+{start:#x}"),
        None if file.is_empty() || module.path == Path::new("//anon") => "[generated code]".into(),
        None => format!("[{}]", file.trim_matches(['[', ']'])),
    };
    Function { mangled_name: name.clone(), name, ..Function::default() }
}

pub fn look_up(samples: &Samples, with_sources: bool) -> HashMap<Frame, Code> {
    let mut wanted: BTreeMap<u32, HashMap<Frame, (Option<u64>, bool)>> = BTreeMap::new();
    for (_, frame) in &samples.tree.list {
        if let Frame::Code { module, address, is_function } = *frame {
            wanted.entry(module).or_default().insert(*frame, (address, is_function));
        }
    }
    let mut codes = HashMap::new();
    for (number, frames) in wanted {
        let module = &samples.modules.list[number as usize];
        let library = Library::of(&module.path);
        let is_in_program = module.has_interpreter && library == Library::Other;
        let mut name_all = |find: &dyn Fn(u64, bool) -> Option<Function>| {
            for (frame, (address, is_function)) in &frames {
                let found = address.and_then(|it| find(it, false));
                let has_symbol = found.is_some();
                let mut function =
                    found.unwrap_or_else(|| unnamed(module, address.filter(|_| *is_function)));
                if function.file.is_empty() {
                    function.file = module.path.to_string_lossy().into();
                }
                codes.insert(
                    *frame,
                    Code {
                        function,
                        module: number,
                        library,
                        is_in_program,
                        is_entry_point: *address == Some(module.entry_point),
                        has_symbol,
                    },
                );
            }
        };
        let with_sources = with_sources && library == Library::Other && !is_installed(&module.path);
        match module.file().and_then(|file| Binary::with_names(&file, &module.path)) {
            Some(binary) => binary.look_up(with_sources, name_all),
            None => name_all(&|_, _| None),
        }
    }
    codes
}
