//! How much of a block a process has touched. `/proc/PID/pagemap` tells, and does not disturb it.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// In memory, or swapped out.
const IS_TOUCHED: u64 = 3 << 62;
const PAGES_IN_A_PROBE: u64 = 32;
const PROBES: u64 = 16;
/// Between two probes that differ, the edge is looked for in so many steps.
const MOST_HALVINGS: u32 = 12;

pub struct Pages {
    file: File,
    /// How many reads it has made.
    pub reads: u32,
}

impl Pages {
    pub fn of(pid: u32) -> Option<Self> {
        Some(Self { file: File::open(format!("/proc/{pid}/pagemap")).ok()?, reads: 0 })
    }

    /// `None` once the process has ended.
    fn share(&mut self, first: u64, count: u64) -> Option<f64> {
        let mut bytes = vec![0; 8 * count as usize];
        self.reads += 1;
        self.file.read_exact_at(&mut bytes, 8 * first).ok()?;
        let words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        Some(words.filter(|word| word & IS_TOUCHED != 0).count() as f64 / count as f64)
    }

    /// The touched pages between two probes, each with its first page and its share.
    fn between(&mut self, low: (u64, f64), high: (u64, f64), halvings: u32) -> Option<f64> {
        let count = high.0 - low.0;
        if (low.1 - high.1).abs() < 0.5 || halvings == 0 || count < 2 * PAGES_IN_A_PROBE {
            return Some(count as f64 * (low.1 + high.1) / 2.0);
        }
        let page = low.0 + count / 2;
        let middle = (page, self.share(page, PAGES_IN_A_PROBE)?);
        Some(self.between(low, middle, halvings - 1)? + self.between(middle, high, halvings - 1)?)
    }

    /// From 0 to 1.
    pub fn touched(&mut self, address: u64, size: u64) -> Option<f64> {
        let page = rustix::param::page_size() as u64;
        let (first, count) = (address / page, size.div_ceil(page));
        if count <= 2 * PROBES * PAGES_IN_A_PROBE {
            return self.share(first, count);
        }
        let span = count - PAGES_IN_A_PROBE;
        let (mut low, mut pages) = ((first, self.share(first, PAGES_IN_A_PROBE)?), 0.0);
        for page in (1..=PROBES).map(|probe| first + span * probe / PROBES) {
            let high = (page, self.share(page, PAGES_IN_A_PROBE)?);
            pages += self.between(std::mem::replace(&mut low, high), high, MOST_HALVINGS)?;
        }
        Some(pages / span as f64)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_filled_start_of_a_large_block_is_found() {
        let mut block = memmap2::MmapMut::map_anon(1 << 30).unwrap();
        block[..21 << 20].fill(1);
        let mut pages = super::Pages::of(std::process::id()).unwrap();
        let mebibytes = 1024.0 * pages.touched(block.as_ptr() as u64, 1 << 30).unwrap();
        assert!((20.0..24.0).contains(&mebibytes) && pages.reads < 40, "{mebibytes}");
    }
}
