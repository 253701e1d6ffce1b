//! The section on who held the memory. It is shown only where memory matters.

use perfrig_sdk::Exit;
use perfrig_sdk::account::{Heap, Owner};

use super::Summary;
use super::parallel::named;
use crate::format::{percent, quantity, shortened};
use crate::section::{Cell, Section, Topic};

const MEBIBYTE: f64 = 1048576.0;
const LARGE: f64 = 512.0 * MEBIBYTE;
/// Where the program grew, was killed, or has a quarter of its limit.
const NOTABLE: f64 = 32.0 * MEBIBYTE;
const KILL: u8 = 128 + 9;
const LINES: usize = 3;
const LEAST_SHARE: f64 = 0.05;
const LONGEST_CALLER: usize = 60;

fn matters(summary: &Summary, heap: &Heap) -> bool {
    let limits = [&summary.program.memory_limit, &summary.program.memory_request];
    let for_node = f64::from(summary.processes) / summary.nodes.len().max(1) as f64;
    let is_near =
        limits.into_iter().flatten().any(|it| heap.resident_bytes * for_node > 0.25 * it.value);
    let was_killed =
        summary.exit.is_none_or(|exit: Exit| exit.status() == KILL) && summary.window.is_none();
    heap.resident_bytes
        >= if is_near || was_killed || heap.growth.is_some() { NOTABLE } else { LARGE }
}

fn describe(owner: &Owner) -> Cell {
    let mut text = named(&owner.place);
    let callers = owner.paths.iter().filter(|path| path.bytes > 0.2 * owner.held());
    let mut callers = Vec::from_iter(
        callers.filter_map(|path| path.callers.first()).map(|it| shortened(it, LONGEST_CALLER)),
    );
    callers.dedup();
    if !callers.is_empty() {
        text += &format!(", from {}", callers[..callers.len().min(2)].join(" and "));
    }
    let caveat = match owner.touched_bytes {
        Some(_) => format!("the touched part of {}", quantity(owner.bytes, "B")),
        None if owner.error_bytes > 0.1 * owner.bytes => "from few samples".into(),
        None => String::new(),
    };
    Cell::new(text, caveat)
}

/// What was allocated can be more than the "Peak memory" beside it, which is what was resident.
pub fn heading(heap: &Heap, who: &str) -> String {
    let held = heap.resident_bytes.max(heap.held_bytes.unwrap_or(0.0));
    let [held, resident] = [held, heap.resident_bytes].map(|bytes| quantity(bytes, "B"));
    let peak = match held == resident {
        true => resident,
        false => format!("{held} allocated ({resident} resident)"),
    };
    format!("Who held the memory of {who}, at its peak of {peak}")
}

pub fn section(summary: &Summary) -> Option<Section> {
    let heap = summary.heaps.first().filter(|heap| matters(summary, heap))?;
    let whole = heap.resident_bytes.max(heap.held_bytes.unwrap_or(0.0));
    let who = heap.rank.map_or(heap.program.clone(), |rank| format!("rank {rank}, the largest"));
    let heading = heading(heap, &who);
    // After a kill, it is what the reader needs most.
    let weight = if summary.exit.is_some_and(|exit| exit.status() != KILL) { 1.6 } else { 4.0 };
    let mut section = Section::new(Cell::new(heading, heap.caveats.join("; "))).weighing(weight);
    let mut add = |bytes: f64, text: Cell| {
        section.line(&format!("{:>6} {:>10}", percent(bytes / whole), quantity(bytes, "B")), text)
    };
    let mut named = 0.0;
    for owner in heap.owners.iter().take(LINES).filter(|it| it.held() >= LEAST_SHARE * whole) {
        named += owner.held();
        add(owner.held(), describe(owner));
    }
    let held = heap.held_bytes.unwrap_or(0.0);
    if held - named >= LEAST_SHARE * whole {
        add(held - named, "other lines".into());
    }
    if whole - held >= 2.0 * LEAST_SHARE * whole {
        let text = match heap.caveats.is_empty() {
            true => "no owner: static data, code, stacks, mapped files and the allocator's own",
            false => "no owner",
        };
        add(whole - held, text.into());
    }
    Some(section.about(Topic::TextOnly))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_above_what_was_resident_says_so() {
        let peak = |held: f64| {
            let mut heap = Heap::default();
            (heap.resident_bytes, heap.held_bytes) = (490.0 * MEBIBYTE, Some(held * MEBIBYTE));
            heading(&heap, "solver")
        };
        assert!(peak(586.0).ends_with("peak of 586 MiB allocated (490 MiB resident)"));
        assert!(peak(400.0).ends_with("peak of 490 MiB"));
    }
}
