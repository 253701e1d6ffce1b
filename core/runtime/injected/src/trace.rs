//! Writes down each visit as it ends, in a detailed run.
#![allow(unsafe_code)]

use crate::layout::{Node, TraceEvent};
use crate::shared;
use crate::thread::Thread;

impl Thread {
    pub fn trace(&self, node: &Node, start: u64, end: u64) {
        if self.trace_next.get() <= self.trace_last.get() {
            return self.write(node, start, end);
        }
        let goes_on = shared::has_room_for_trace();
        if let Some([first, .., last]) = shared::new_trace_chunk() {
            self.trace_next.set(core::ptr::from_ref(first) as u64);
            self.trace_last.set(core::ptr::from_ref(last) as u64);
            self.write(node, start, end);
            if goes_on {
                return;
            }
            // Or the timeline would lack the callers of all that it shows.
            self.open_nodes().for_each(|open| self.write(open, open.start.get(), end));
        }
        self.root.get().inspect(|root| root.second.set(1));
        self.trace_last.set(0);
        self.trace_next.set(0);
    }

    fn write(&self, node: &Node, start: u64, end: u64) {
        if start != 0 && self.trace_next.get() <= self.trace_last.get() {
            // SAFETY: it lies between the first and the last event of this thread's chunk.
            let event = unsafe { &*(self.trace_next.get() as *const TraceEvent) };
            event.start.set(start);
            event.end.set(end);
            event.node.set(node.id.get().into());
            self.trace_next.add(size_of::<TraceEvent>() as u64);
        }
    }
}
