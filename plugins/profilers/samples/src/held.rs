//! Records that wait to be given in turn with perf_event's.

use std::collections::VecDeque;

use perfrig_python::Stack;

use crate::record::{Record, Sample};

/// A record with a copy of its bytes.
pub struct Held {
    time: u64,
    record: Record<'static>,
    bytes: [Vec<u8>; 3],
}

#[derive(Default)]
pub struct Queue(VecDeque<Held>);

impl Held {
    /// For a record that borrows nothing.
    pub fn plain(time: u64, record: Record<'static>) -> Self {
        Self { time, record, bytes: Default::default() }
    }

    /// `record` has the name's place empty.
    pub fn named(time: u64, record: Record<'static>, name: &[u8]) -> Self {
        Self { time, record, bytes: [name.into(), Vec::new(), Vec::new()] }
    }

    pub fn sample(sample: &Sample) -> Self {
        Self::with_stack(sample, Record::Sample)
    }

    /// For any record that holds a sample.
    pub fn with_stack(
        sample: &Sample,
        record: impl FnOnce(Sample<'static>) -> Record<'static>,
    ) -> Self {
        let Sample { pid, thread, time, period, mode, registers, stack, python } = *sample;
        let bytes = [registers, stack, python.map_or(&[], |it| it.0)].map(Vec::from);
        let python = python.map(|_| Stack(&[]));
        let bare = Sample { pid, thread, time, period, mode, registers: &[], stack: &[], python };
        Self { time, record: record(bare), bytes }
    }

    fn give(self, take: &mut impl FnMut(&Record)) {
        let [name @ registers, stack, python] = &self.bytes;
        let whole = |bare: Sample<'static>| Sample {
            registers,
            stack,
            python: bare.python.map(|_| Stack(python)),
            ..bare
        };
        take(&match self.record {
            Record::Sample(sample) => Record::Sample(whole(sample)),
            Record::Stack { table, tag, sample } => {
                Record::Stack { table, tag, sample: whole(sample) }
            }
            Record::Exec { pid, time, .. } => Record::Exec { pid, name, time },
            Record::Named { pid, .. } => Record::Named { pid, name },
            other => other,
        });
    }
}

impl Queue {
    /// Those of one time stay in their order.
    pub fn add(&mut self, held: Held) {
        self.0.insert(self.0.partition_point(|earlier| earlier.time <= held.time), held);
    }

    pub fn give_until(&mut self, time: u64, mut take: impl FnMut(&Record)) {
        while self.0.front().is_some_and(|next| next.time <= time) {
            self.0.pop_front().into_iter().for_each(|held| held.give(&mut take));
        }
    }
}
