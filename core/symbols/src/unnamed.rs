//! Functions without a symbol go by their addresses, in profiles and in filters.

use std::ops::Range;
use std::path::Path;

use crate::function::{Function, Selection};

/// What the names of a file's functions begin with.
fn prefix(path: &Path) -> String {
    format!("{}+0x", path.file_name().unwrap_or_default().display())
}

fn called(name: String) -> Function {
    Function { mangled_name: name.clone(), name, ..Function::default() }
}

impl Function {
    /// One without a symbol, at that address in the file at `path`.
    pub fn at(path: &Path, address: u64) -> Self {
        Self { address: Some(address), ..called(format!("{}{address:x}", prefix(path))) }
    }
}

/// The filtered address ranges between `symbols`, which are in order. Where these functions are is
/// not known, so all that the filter does not name share one verdict.
pub fn excluded(symbols: &[Range<u64>], path: &Path, selection: &dyn Selection) -> Vec<[u64; 2]> {
    let prefix = prefix(path);
    let address = |name: &str| u64::from_str_radix(name.strip_prefix(&prefix)?, 16).ok();
    let mut named: Vec<u64> = selection.literal_names().into_iter().filter_map(address).collect();
    named.sort_unstable();
    named.dedup();
    let excludes_others = selection.excludes(&called(prefix));

    let starts = [0].into_iter().chain(symbols.iter().map(|symbol| symbol.end));
    let ends = symbols.iter().map(|symbol| symbol.start).chain([u64::MAX]);
    let mut ranges = Vec::new();
    for (mut start, end) in starts.zip(ends).filter(|(start, end)| start < end) {
        let first = named.partition_point(|address| *address < start);
        for &address in named[first..].iter().take_while(|address| **address < end) {
            ranges.extend((excludes_others && start < address).then_some([start, address]));
            start = address + 1;
            ranges.extend(
                selection.excludes(&Function::at(path, address)).then_some([address, start]),
            );
        }
        ranges.extend((excludes_others && start < end).then_some([start, end]));
    }
    ranges
}
