//! What a process has mapped as code.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// A file as the kernel named it. Most are never sampled, and so never opened.
pub struct Origin {
    pub path: PathBuf,
    pub inode: u64,
    /// When it was mapped, by the monotonic clock.
    pub time: u64,
    pub module: OnceLock<u32>,
}

#[derive(Clone)]
struct Mapping {
    end: u64,
    /// From an address to its offset in the file.
    shift: u64,
    origin: Arc<Origin>,
}

/// The kernel reports no unmapping, so a mapping stays until another takes its place.
#[derive(Clone, Default)]
pub struct Space(BTreeMap<u64, Mapping>);

impl Origin {
    pub fn new(path: &[u8], inode: u64, time: u64) -> Self {
        let path = OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into();
        Self { path, inode, time, module: OnceLock::new() }
    }
}

/// A line of `/proc/PID/maps`, if it is for code.
fn parse_line(line: &[u8], time: u64) -> Option<(Range<u64>, u64, Origin)> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let (range, rights, offset, _device, inode) = (text()?, text()?, text()?, text()?, text()?);
    let (start, end) = range.split_once('-').filter(|_| rights.contains('x'))?;
    let [start, end, offset] =
        [start, end, offset].map(|digits| u64::from_str_radix(digits, 16).ok());
    let path = fields.next().unwrap_or_default().trim_ascii_start();
    Some((start?..end?, offset?, Origin::new(path, inode.parse().ok()?, time)))
}

impl Space {
    /// As it is now, for when records were lost. `None` if the process has ended.
    pub fn of(pid: u32, time: u64) -> Option<Self> {
        let (text, mut space) = (std::fs::read(format!("/proc/{pid}/maps")).ok()?, Self::default());
        let lines = text.split(|byte| *byte == b'\n').filter_map(|line| parse_line(line, time));
        lines.for_each(|(range, offset, origin)| space.map(range, offset, origin));
        (!space.0.is_empty()).then_some(space)
    }

    pub fn map(&mut self, Range { start, end }: Range<u64>, offset: u64, origin: Origin) {
        let overlapped = self.0.range(..end).rev().take_while(|(_, old)| old.end > start);
        let overlapped: Vec<_> = overlapped.map(|(at, old)| (*at, old.clone())).collect();
        for (old_start, old) in overlapped {
            self.0.remove(&old_start);
            if old_start < start {
                self.0.insert(old_start, Mapping { end: start, ..old.clone() });
            }
            if old.end > end {
                self.0.insert(end, old);
            }
        }
        self.0.insert(
            start,
            Mapping { end, shift: offset.wrapping_sub(start), origin: Arc::new(origin) },
        );
    }

    /// The file that an address is in, and its offset there.
    pub fn find(&self, address: u64) -> Option<(&Origin, u64)> {
        let (_, mapping) =
            self.0.range(..=address).next_back().filter(|(_, mapping)| address < mapping.end)?;
        Some((&mapping.origin, address.wrapping_add(mapping.shift)))
    }

    /// A file's data follow its code. This gives the last code below `address`, with an offset in
    /// that code and the distance from there.
    pub fn find_after(&self, address: u64) -> Option<(&Origin, [u64; 2])> {
        let (start, mapping) = self.0.range(..=address).next_back()?;
        Some((&mapping.origin, [start.wrapping_add(mapping.shift), address - start]))
    }

    /// The address and the offset of a mapping of that module.
    pub fn start_of(&self, module: u32) -> Option<(u64, u64)> {
        let (start, mapping) =
            self.0.iter().find(|(_, it)| it.origin.module.get() == Some(&module))?;
        Some((*start, start.wrapping_add(mapping.shift)))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.values().map(|mapping| mapping.origin.path.as_path())
    }

    pub fn origins(&self) -> impl Iterator<Item = (Range<u64>, &Origin)> {
        self.0.iter().map(|(start, mapping)| (*start..mapping.end, &*mapping.origin))
    }

    /// The addresses of the first mapping with that name.
    pub fn range_of(&self, name: &str) -> Option<Range<u64>> {
        self.0
            .iter()
            .find(|(_, mapping)| mapping.origin.path.as_os_str() == name)
            .map(|(start, mapping)| *start..mapping.end)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_latest_mapping_of_an_address_holds(mappings in prop::collection::vec((0..30u64, 1..12u64, 0..99u64), 0..8)) {
            let (mut space, mut expected) = (Space::default(), [None; 48]);
            for (inode, (start, length, offset)) in (0..).zip(mappings) {
                let line = format!("{start:x}-{:x} r-xp {offset:08x} fe:00 {inode}    /a b (deleted)", start + length);
                let (range, offset, origin) = parse_line(line.as_bytes(), 0).unwrap();
                prop_assert_eq!(origin.path.to_str(), Some("/a b"));
                space.map(range, offset, origin);
                (0..length).for_each(|step| expected[(start + step) as usize] = Some((inode, offset + step)));
            }
            for (address, expected) in (0..).zip(expected) {
                prop_assert_eq!(space.find(address).map(|(origin, offset)| (origin.inode, offset)), expected);
            }
        }
    }
}
