//! Of all ranks' processes, the largest of each program, and the one that grew fastest.

use std::collections::BTreeMap;

use perfrig_sdk::account::{Growth, Heap};

const MOST_HEAPS: usize = 8;

#[derive(Default)]
struct Program {
    largest: Option<Heap>,
    fastest: Option<Heap>,
    /// How many processes grew, and their bytes a second.
    growths: (u32, f64),
}

#[derive(Default)]
pub struct Heaps(BTreeMap<String, Program>);

fn rate(heap: &Option<Heap>) -> Option<f64> {
    heap.as_ref()?.growth.as_ref().map(Growth::bytes_per_second)
}

impl Heaps {
    pub fn add(&mut self, mut heap: Heap) {
        let program = self.0.entry(heap.program.clone()).or_default();
        if let Some(growth) = &heap.growth {
            program.growths.0 = program.growths.0.saturating_add(growth.processes);
            program.growths.1 += growth.all_bytes_per_second;
            if rate(&program.fastest) < Some(growth.bytes_per_second()) {
                program.fastest = Some(heap.clone());
            }
        }
        heap.growth = None;
        if program.largest.as_ref().is_none_or(|it| it.resident_bytes < heap.resident_bytes) {
            program.largest = Some(heap);
        }
    }

    pub fn finish(self) -> Vec<Heap> {
        let mut all = Vec::new();
        for Program { largest, mut fastest, growths } in self.0.into_values() {
            if let Some(growth) = fastest.as_mut().and_then(|heap| heap.growth.as_mut()) {
                (growth.processes, growth.all_bytes_per_second) = growths;
            }
            let is_other = |it: &Heap| {
                fastest.as_ref().is_none_or(|fastest| fastest.resident_bytes < it.resident_bytes)
            };
            all.extend(largest.filter(is_other).into_iter().chain(fastest));
        }
        all.sort_by(|a, b| b.resident_bytes.total_cmp(&a.resident_bytes));
        all.truncate(MOST_HEAPS);
        all
    }
}
