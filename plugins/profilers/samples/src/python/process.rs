//! Reads one process's CPython from outside.

use std::collections::HashMap;
use std::ops::Range;

use perfrig_python::{Interpreter, LARGEST_STACK, Memo, Memory, Symbols};

use super::binary::PythonBinary;
use super::kernel::thread_record;

/// The interpreter's version is a known one.
#[derive(Clone)]
pub struct PythonProcess {
    /// The number of the file that has it.
    pub module: u32,
    symbols: Symbols,
    runtime: Range<u64>,
    interpreter: Option<Interpreter>,
    /// For each thread, an address in its record.
    threads: HashMap<u32, (Option<u64>, Memo)>,
}

impl PythonProcess {
    /// The file's addresses are `shift` higher in the process.
    pub fn new(module: u32, binary: &PythonBinary, shift: u64) -> Self {
        let moved = |address: u64| if address == 0 { 0 } else { address.wrapping_add(shift) };
        let (symbols, runtime) = (Symbols(binary.symbols.0.map(moved)), &binary.runtime);
        let runtime = moved(runtime.start)..moved(runtime.end);
        Self { module, symbols, runtime, interpreter: None, threads: HashMap::new() }
    }

    /// For a fork, or another reader.
    pub fn without_threads(&self) -> Self {
        Self { runtime: self.runtime.clone(), threads: HashMap::new(), ..*self }
    }

    pub fn forget(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }

    fn thread(&mut self, tid: u32) -> &mut (Option<u64>, Memo) {
        let known = self.threads.entry(tid).or_default();
        known.0 = known.0.or_else(|| thread_record(tid));
        known
    }

    /// The bytes of a [`perfrig_python::Stack`]. They are right only if the thread has stood still.
    pub fn capture(&mut self, memory: Memory, tid: u32) -> Option<Vec<u8>> {
        self.interpreter = self.interpreter.or_else(|| Interpreter::find(self.symbols, memory));
        let (interpreter, mut bytes) = (self.interpreter?, [0; LARGEST_STACK]);
        let (record, memo) = self.thread(tid);
        let length = interpreter.capture(memory, (*record)?, memo, &mut bytes)?;
        Some(bytes[..length].into())
    }

    /// The GIL has the only condition and mutexes in the runtime's own memory.
    pub fn is_gil(&self, futex: u64) -> bool {
        self.runtime.contains(&futex)
    }

    /// Which of the threads has last taken the GIL.
    pub fn gil_holder(
        &mut self,
        memory: Memory,
        futex: u64,
        mut tids: impl Iterator<Item = u32>,
    ) -> Option<u32> {
        let pthread = self.interpreter?.gil_holder(memory, futex)?;
        tids.find(|tid| {
            self.thread(*tid).0.is_some_and(|it| Interpreter::is_same_thread(pthread, it))
        })
    }
}
