//! Writes down each visit, in a detailed run.
#![allow(unsafe_code)]

use crate::layout::{Node, TraceEvent};
use crate::shared;
use crate::thread::Thread;

impl Thread {
    pub fn trace(&self, node: &Node, start: u64, end: u64) {
        if self.trace_next.get() > self.trace_last.get() {
            let Some([first, .., last]) = shared::new_trace_chunk() else {
                self.trace_last.set(0);
                return self.trace_next.set(0);
            };
            self.trace_next.set(core::ptr::from_ref(first) as u64);
            self.trace_last.set(core::ptr::from_ref(last) as u64);
        }
        // SAFETY: it lies between the first and the last event of this thread's chunk.
        let event = unsafe { &*(self.trace_next.get() as *const TraceEvent) };
        event.start.set(start);
        event.end.set(end);
        event.node.set(node.id.get().into());
        self.trace_next.add(size_of::<TraceEvent>() as u64);
    }
}
