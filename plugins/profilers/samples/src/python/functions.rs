//! The Python functions that have been on a stack.

use std::collections::HashMap;

use perfrig_python::Call;

/// A program may make up new functions for as long as it runs.
const MOST_FUNCTIONS: usize = 200_000;
/// In `threading.py`.
const JOINS: [&str; 3] = ["join", "_wait_for_tstate_lock", "_shutdown"];

/// What stands for the interpreter's own frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PythonFrame {
    /// Its line is its instruction.
    Function(u32),
    /// All of the machinery between an `import` and its module.
    Import,
    /// The loop that runs the innermost function's bytecode, and nothing that this has called.
    Bytecode,
    /// Those of its functions that run no Python code.
    Interpreter,
    /// The Python frames could not be read.
    Unread,
}

pub struct Function {
    pub name: String,
    pub file: String,
    pub first_line: u32,
    /// Whether a thread that waits in it waits for another to end.
    pub is_join: bool,
}

#[derive(Default)]
pub struct Functions {
    pub list: Vec<Function>,
    numbers: HashMap<Vec<u8>, u32>,
    key: Vec<u8>,
}

impl Functions {
    pub fn frame_of(&mut self, Call { name, file, first_line, .. }: Call) -> PythonFrame {
        if file.starts_with("<frozen importlib._bootstrap") || file == "<frozen zipimport>" {
            return PythonFrame::Import;
        }
        self.key.clear();
        for part in [&first_line.to_ne_bytes(), name.as_bytes(), &[0xff], file.as_bytes()] {
            self.key.extend(part);
        }
        if let Some(number) = self.numbers.get(&self.key) {
            return PythonFrame::Function(*number);
        } else if self.list.len() >= MOST_FUNCTIONS {
            return PythonFrame::Unread;
        }
        let number = self.list.len() as u32;
        let is_join = file.ends_with("/threading.py")
            && JOINS.contains(&name.strip_prefix("Thread.").unwrap_or(name));
        self.list.push(Function { name: name.into(), file: file.into(), first_line, is_join });
        self.numbers.insert(self.key.clone(), number);
        PythonFrame::Function(number)
    }
}
