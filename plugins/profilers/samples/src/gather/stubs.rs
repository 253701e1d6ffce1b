//! Where the runtime's stubs for tail calls go on. That is in the program's memory, not its stack.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The words by process and address. A stub never changes, and its process may have ended by the
/// time its last samples are read.
#[derive(Default)]
pub struct Stubs(RefCell<HashMap<u32, HashMap<u64, u64>>>);

impl Stubs {
    pub fn word(&self, pid: u32, address: u64) -> Option<u64> {
        let mut processes = self.0.borrow_mut();
        let words = processes.entry(pid).or_default();
        if let Some(word) = words.get(&address) {
            return Some(*word);
        }
        let mut bytes = [0; 8];
        File::open(format!("/proc/{pid}/mem")).ok()?.read_exact_at(&mut bytes, address).ok()?;
        Some(*words.entry(address).or_insert(u64::from_ne_bytes(bytes)))
    }

    pub fn forget(&mut self, pid: u32) {
        self.0.get_mut().remove(&pid);
    }
}
