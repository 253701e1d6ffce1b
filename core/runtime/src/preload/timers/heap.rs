//! What the library tells of a process's allocations. `preload/timers/heap.h` has the other side.

use object::{Object, ObjectSection, ObjectSymbol};
use perfrig_sdk::account::Allocator;

const EVENT_BYTES: usize = 32;
/// More than any process can map. Sums of such sizes do not overflow soon.
const LARGEST_SIZE: u64 = 1 << 52;
const WRAPPERS: &str =
    "malloc free calloc realloc posix_memalign aligned_alloc memalign valloc munmap mremap";

/// A `path` is the tag of an earlier [`super::Note::Stack`] of that process, or 0 if it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeapEvent {
    /// The first of each process.
    Allocator(Allocator),
    /// A sampled block, which stands for `weight` bytes.
    Allocated {
        address: u64,
        size: u64,
        weight: u64,
        path: u32,
        is_mapped: bool,
    },
    Freed {
        address: u64,
    },
    /// How many bytes in large blocks a path has allocated that were freed again, and the last one's size.
    Turnover {
        path: u32,
        bytes: u64,
        size: u64,
        is_mapped: bool,
    },
    /// Earlier events found no room.
    Lost,
}

/// Those of one note.
pub type HeapEvents = [Option<HeapEvent>; 4];

fn parse_event(bytes: &[u8; EVENT_BYTES]) -> Option<HeapEvent> {
    use Allocator::*;
    let [change, path] = [0, 1].map(|at| u32::from_ne_bytes(bytes.as_chunks().0[at]));
    let [address, size, weight] = [1, 2, 3].map(|at| u64::from_ne_bytes(bytes.as_chunks().0[at]));
    let is_mapped = matches!(change, 2 | 5);
    Some(match change {
        _ if size.max(weight) > LARGEST_SIZE => return None,
        1 | 2 => HeapEvent::Allocated { address, size, weight, path, is_mapped },
        3 => HeapEvent::Freed { address },
        4 | 5 => HeapEvent::Turnover { path, bytes: weight, size, is_mapped },
        6 => {
            let all = [Glibc, Jemalloc, Tcmalloc, Mimalloc, Other, Linked];
            HeapEvent::Allocator(*all.get(path as usize)?)
        }
        7 => HeapEvent::Lost,
        _ => return None,
    })
}

pub(super) fn parse(data: &[u8], count: usize) -> Option<HeapEvents> {
    let mut events = HeapEvents::default();
    for (event, bytes) in events.get_mut(..count)?.iter_mut().zip(data.as_chunks().0) {
        *event = Some(parse_event(bytes)?);
    }
    Some(events)
}

/// Makes the wrappers' symbols undefined, so that the loader binds programs to their own allocator.
pub(super) fn remove_wrappers(library: &mut [u8]) -> Option<()> {
    /// Of an `Elf64_Sym`, and of its section and value.
    const SYMBOL_BYTES: usize = 24;
    const DEFINITION: std::ops::Range<usize> = 6..16;
    let file = object::File::parse(&*library).ok()?;
    let table = file.section_by_name(".dynsym")?.file_range()?.0 as usize;
    let is_wrapper = |name: &str| WRAPPERS.split(' ').any(|known| known == name);
    let wrappers = file.dynamic_symbols().filter(|symbol| symbol.name().is_ok_and(is_wrapper));
    for start in Vec::from_iter(wrappers.map(|symbol| table + SYMBOL_BYTES * symbol.index().0)) {
        library.get_mut(start..)?.get_mut(DEFINITION)?.fill(0);
    }
    Some(())
}
