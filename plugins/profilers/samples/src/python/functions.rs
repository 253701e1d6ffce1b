//! The Python functions that have been on a stack.

use std::collections::HashMap;

use perfrig_python::Call;

/// A program may make up new functions for as long as it runs.
const MOST_FUNCTIONS: usize = 200_000;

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

/// What a function of Python's libraries tells about its thread.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It waits for another thread to end.
    Join,
    /// Its process serves a pool, and is none of the workers.
    Service,
    /// It begins a worker that a pool has spawned.
    Spawn,
    /// It is the loop of a worker that loads PyTorch's data.
    Loader,
    /// It waits for an item from another process.
    Get,
}

impl Role {
    fn of(name: &str, file: &str) -> Option<Self> {
        let is_in = |names: &[&str]| names.iter().any(|name| file.ends_with(name));
        match name.strip_prefix("Thread.").unwrap_or(name) {
            "join" | "_wait_for_tstate_lock" | "_shutdown" if is_in(&["/threading.py"]) => {
                Some(Self::Join)
            }
            "main" if is_in(&["/resource_tracker.py", "/multiprocessing/forkserver.py"]) => {
                Some(Self::Service)
            }
            "_worker_loop" if is_in(&["/data/_utils/worker.py"]) => Some(Self::Loader),
            "Queue.get" | "get" if is_in(&["/multiprocessing/queues.py"]) => Some(Self::Get),
            "spawn_main" if is_in(&["/multiprocessing/spawn.py"]) => Some(Self::Spawn),
            _ => None,
        }
    }
}

pub struct Function {
    pub name: String,
    pub file: String,
    pub first_line: u32,
    pub role: Option<Role>,
}

#[derive(Default)]
pub struct Functions {
    list: Vec<Function>,
    numbers: HashMap<Vec<u8>, u32>,
    key: Vec<u8>,
}

impl Functions {
    pub fn get(&self, frame: PythonFrame) -> Option<&Function> {
        let PythonFrame::Function(number) = frame else { return None };
        self.list.get(number as usize)
    }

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
        let role = Role::of(name, file);
        self.list.push(Function { name: name.into(), file: file.into(), first_line, role });
        self.numbers.insert(self.key.clone(), number);
        PythonFrame::Function(number)
    }
}
