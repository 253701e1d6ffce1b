//! Reads the table of files. `preload/files/files.h` has the other side.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

// The table's words.
const USED: usize = 0;
const UNCOUNTED: usize = 2;
const LACKS_STREAMS: usize = 4;
const HEAD_BYTES: usize = 40;
const BUCKETS: usize = 4096;
const FIRST_PART: usize = HEAD_BYTES + 4 * BUCKETS;
// A name's bytes.
const PARENT: usize = 4;
const FIRST_COUNTER: usize = 16;
const FLAGS: usize = 90;
const TEXT: usize = 92;
const IS_GROUP: u8 = 1;
const SKETCH_BYTES: usize = 256;
const DEEPEST: usize = 2048;
const OFFSET_BITS: u32 = 24;

/// Reads and writes of four sizes each, then the rest of `enum operation`.
pub const COUNTERS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counter {
    /// As [`calls_of_stack`] gives it.
    pub id: u32,
    pub calls: u64,
    /// For a call on a path, the failures.
    pub bytes: u64,
    pub nanoseconds: u64,
}

#[derive(Debug)]
pub struct CountedFile {
    pub path: Vec<u8>,
    /// How many paths it stands for.
    pub files: u64,
    pub counters: [Option<Counter>; COUNTERS],
}

#[derive(Debug, Default)]
pub struct FileTable {
    pub files: Vec<CountedFile>,
    /// The calls for which it had no room.
    pub uncounted: u64,
    /// Whether some process's C library did not let its streams be counted.
    pub lacks_streams: bool,
}

/// The counter of a stack with this tag, and how many of its calls the stack stands for.
pub fn calls_of_stack(tag: u64) -> (u32, u64) {
    ((tag % (1 << OFFSET_BITS)) as u32, tag >> OFFSET_BITS)
}

/// By HyperLogLog, which is good to about 7% with so many bytes.
fn distinct(sketch: &[u8]) -> u64 {
    let size = sketch.len() as f64;
    let sum: f64 = sketch.iter().map(|rank| (-f64::from(*rank)).exp2()).sum();
    let (estimate, empty) =
        (0.718 * size * size / sum, sketch.iter().filter(|it| **it == 0).count());
    let is_few = estimate < 2.5 * size && empty > 0;
    (if is_few { size * (size / empty as f64).ln() } else { estimate }).round().max(1.0) as u64
}

struct Bytes(Vec<u8>);

impl Bytes {
    fn at<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        self.0.get(offset..)?.first_chunk().copied()
    }

    /// `None` for 0 too.
    fn link(&self, offset: usize) -> Option<usize> {
        Some(u32::from_ne_bytes(self.at(offset)?) as usize).filter(|link| *link >= FIRST_PART)
    }

    fn text(&self, name: usize) -> Option<&[u8]> {
        let [_, length] = self.at(name + FLAGS)?;
        self.0.get(name + TEXT..name + TEXT + usize::from(length))
    }

    fn counter(&self, name: usize, index: usize) -> Option<Counter> {
        let offset = self.link(name + FIRST_COUNTER + 4 * index)?;
        let word = |at: usize| self.at(offset + 8 * at).map(u64::from_ne_bytes);
        let counter =
            Counter { id: offset as u32, calls: word(0)?, bytes: word(1)?, nanoseconds: word(2)? };
        (counter.calls > 0).then_some(counter)
    }

    fn file(&self, name: usize) -> Option<CountedFile> {
        let counters = std::array::from_fn(|index| self.counter(name, index));
        counters.iter().find_map(|counter| *counter)?;
        // A directory comes before what is in it, so damage cannot make a circle.
        let parent = |name: &usize| self.link(name + PARENT).filter(|parent| parent < name);
        let names = std::iter::successors(Some(name), parent).take(DEEPEST);
        let mut parts: Vec<_> = names.map(|name| self.text(name)).collect::<Option<_>>()?;
        parts.reverse();
        let path = if parts.len() > 1 { parts.join(&b'/') } else { b"/".into() };
        let sketch = name + TEXT + self.text(name)?.len();
        let files = match self.at(name + FLAGS)? {
            [flags] if flags & IS_GROUP != 0 => distinct(&self.at::<SKETCH_BYTES>(sketch)?),
            _ => 1,
        };
        Some(CountedFile { path, files, counters })
    }
}

impl FileTable {
    /// What it has at this moment. What a program has overwritten is left out.
    pub fn read(words: &[AtomicU64]) -> Self {
        let word = |at: usize| words.get(at).map_or(0, |word| word.load(SeqCst));
        if word(USED) == 0 {
            return Self::default();
        }
        let copy = |from: usize, count: usize| {
            words.iter().skip(from).take(count).flat_map(|word| word.load(SeqCst).to_ne_bytes())
        };
        // The buckets come first, since all that they lead to has been written by then.
        let mut bytes = Bytes(copy(0, FIRST_PART / 8).collect());
        bytes.0.extend(copy(FIRST_PART / 8, word(USED) as usize / 8));
        let (mut seen, mut files) = (HashSet::new(), BTreeMap::new());
        for bucket in 0..BUCKETS {
            let first = bytes.link(HEAD_BYTES + 4 * bucket);
            let names = std::iter::successors(first, |name| bytes.link(*name));
            let names = names.take_while(|name| seen.insert(*name));
            files.extend(names.filter_map(|name| Some((name, bytes.file(name)?))));
        }
        let files = files.into_values().collect();
        Self { files, uncounted: word(UNCOUNTED), lacks_streams: word(LACKS_STREAMS) != 0 }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_damaged_table_gives_each_name_once(
            used in prop_oneof![Just(512), any::<u64>()],
            links in prop::collection::vec(prop_oneof![3 => 0..64u32, 1 => any::<u32>()], 160),
        ) {
            let links = links.iter().map(|link| link.wrapping_mul(8).wrapping_add(FIRST_PART as u32));
            let links = Vec::from_iter(links.map(u64::from));
            let mut words = vec![0; FIRST_PART / 8 - 16];
            words.extend(links.chunks(2).map(|pair| pair[0] << 32 | pair[1]));
            words[USED] = used;
            let table = FileTable::read(&Vec::from_iter(words.into_iter().map(AtomicU64::new)));
            prop_assert!(table.files.len() <= 64 && table.files.iter().all(|file| file.files > 0));
        }
    }
}
