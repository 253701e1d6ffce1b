//! The lines that the injected library writes. Each starts with a letter and the process id.
//!
//! | Letter | Then | Says |
//! |---|---|---|
//! | `b`, `e` | | The process has started CUDA; it exits in order |
//! | `n` | number, symbol | A kernel's name |
//! | `d` | device, PCI address | Which GPU the process means by that number |
//! | `f` | device or -1, report | A failure, after which nothing is measured there |
//! | `x`, `g` | count | Records or launches were missed; a launch had to do with a graph |
//! | `p` | passes | How often each kernel runs |
//! | `a` | | The program has taken CUPTI for itself |
//! | `k`, `c`, `m` | device, stream, start, end, number or direction, bytes, range | A kernel; a copy; a fill |
//! | `v`, `w` | range, outer range, name; count | An NVTX range is new; there are no more than that |
//! | `t` | thread, start, end, range | A range has ended |
//! | `r` | device, number, bits of each value | A launch's counters |

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use perfrig_sdk::Error;
use perfrig_symbols::kernel_name;

use super::failure;

/// A kernel, a copy or a launch.
pub struct Record {
    pub letter: char,
    pub process: u32,
    pub numbers: Vec<u64>,
}

#[derive(Default)]
pub struct Log {
    sysroot: PathBuf,
    has_begun: bool,
    unended: BTreeSet<u32>,
    /// Whether an exec has ended a process that had started CUDA.
    was_replaced: bool,
    names: HashMap<u64, String>,
    /// The node's number of a GPU, by process and its number there.
    numbers: BTreeMap<(u32, u32), u32>,
    /// By process and device. `None` stands for all devices.
    failures: BTreeMap<(u32, Option<u32>), Error>,
    missed: u64,
    has_graphs: bool,
    has_rival: bool,
    /// The range around each, or 0, and its name.
    pub ranges: HashMap<u64, (u64, String)>,
    pub most_ranges: Option<u64>,
    pub passes: u64,
}

impl Log {
    pub fn new(sysroot: PathBuf) -> Self {
        Self { sysroot, ..Self::default() }
    }

    /// Keeps what the line says about how measuring goes, or else gives its numbers.
    pub fn take(&mut self, line: &str) -> Option<Record> {
        let mut fields = line.splitn(3, ' ');
        let (letter, process) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let rest = fields.next()?;
        let (first, others) = rest.split_once(' ').unwrap_or((rest, ""));
        match letter {
            'b' => {
                self.has_begun = true;
                self.was_replaced |= !self.unended.insert(process);
            }
            'e' => drop(self.unended.remove(&process)),
            'n' => {
                self.names.entry(first.parse().ok()?).or_insert_with(|| kernel_name(others));
            }
            'd' => {
                let number = crate::nvml::number_at(&self.sysroot, others)?;
                self.numbers.insert((process, first.parse().ok()?), number);
            }
            'f' => {
                let why = failure::explain(others)?;
                self.failures.entry((process, first.parse().ok())).or_insert(why);
            }
            'x' => self.missed = self.missed.saturating_add(first.parse().ok()?),
            'g' => self.has_graphs = true,
            'a' => self.has_rival = true,
            'v' => {
                let (outer, name) = others.split_once(' ')?;
                self.ranges.insert(first.parse().ok()?, (outer.parse().ok()?, name.into()));
            }
            'w' => self.most_ranges = first.parse().ok(),
            'p' => self.passes = self.passes.max(first.parse().ok()?),
            _ => {
                let numbers =
                    rest.split(' ').map(|word| word.parse().ok()).collect::<Option<_>>()?;
                return Some(Record { letter, process, numbers });
            }
        }
        None
    }

    pub fn name(&self, number: u64) -> &str {
        self.names.get(&number).map_or("(no name)", String::as_str)
    }

    /// As the GPU's table is numbered.
    pub fn number_on_node(&self, process: u32, device: u32) -> u32 {
        self.numbers.get(&(process, device)).copied().unwrap_or(device)
    }

    /// Each with its process and its device there, if it concerns only one.
    pub fn failures(&self) -> impl Iterator<Item = (u32, Option<u32>, &Error)> {
        self.failures.iter().map(|(place, why)| (place.0, place.1, why))
    }

    /// Set if no process has reported anything.
    pub fn silence(&self) -> Option<Error> {
        let remedy = "if it has, it must keep its environment and see perfrig in /proc: run \
                      perfrig inside the container, and on each node";
        (!self.has_begun).then(|| Error::unavailable("the program has not started CUDA", remedy))
    }

    /// Why sums are too low, other than through a failure.
    pub fn gaps(&self, buffers_records: bool) -> Vec<String> {
        // A process that can no longer write its lines looks like one that has crashed.
        let unended = match buffers_records {
            true => "a process did not exit in order, so its last second or more is missing",
            false => "a process did not report its exit, so its later launches may be missing",
        };
        let graphs = "kernels in CUDA graphs, or launched while one is captured, are not counted";
        let missed = format!("{} launches or copies were missed", self.missed);
        let gaps = [
            (self.was_replaced || !self.unended.is_empty(), unended),
            (self.has_rival, "it ends where the program starts a profiler of its own"),
            (self.has_graphs, graphs),
            (self.missed > 0, &missed),
        ];
        gaps.iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, why)| format!("a lower bound: {why}"))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn only_whole_numbers_make_a_record(line in "[a-z]?( (-?[0-9]{1,21}|_Z\\PC{0,9})){0,6}") {
            if let Some(Record { letter, process, numbers }) = Log::default().take(&line) {
                prop_assert!(line.starts_with(letter));
                let given: Vec<u64> = line.split(' ').skip(1).map(|word| word.parse().unwrap()).collect();
                prop_assert_eq!([vec![process.into()], numbers].concat(), given);
            }
        }
    }
}
