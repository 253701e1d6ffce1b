//! The page's tables of who held the memory, who added to it, and who allocated it again and again.

use perfrig_sdk::account::{Heap, Owner};

use super::parallel::named;
use crate::format::{count, quantity, shortened};
use crate::section::{Cell, Section, Topic};

const MOST_HEAPS: usize = 3;
const MOST_OWNERS: usize = 12;
/// The owners of less are those of libraries that start up.
const LEAST_BYTES: f64 = 16.0 * 1048576.0;
const LEAST_SHARE: f64 = 0.005;

/// Its line, and in small print its heaviest callers and the limits of its figure.
fn describe(owner: &Owner) -> Cell {
    let callers = owner.paths.iter().take(2).filter(|path| !path.callers.is_empty()).map(|path| {
        let callers = Vec::from_iter(path.callers.iter().take(3).map(|it| shortened(it, 80)));
        format!("from {}", callers.join(" < "))
    });
    let limits = [
        owner.touched_bytes.map(|_| format!("the touched part of {}", quantity(owner.bytes, "B"))),
        (owner.error_bytes > 0.1 * owner.bytes).then(|| "from few samples".into()),
    ];
    let remarks = Vec::from_iter(callers.chain(limits.into_iter().flatten()));
    Cell::new(named(&owner.place), remarks.join("; "))
}

fn table(heading: Cell, owners: &[Owner], whole: f64) -> Section {
    let mut section = Section::new(heading).about(Topic::Memory);
    section.columns = ["Allocated at", "Share", "Size", "Blocks, about"].map(Into::into).into();
    for owner in owners.iter().take(MOST_OWNERS).filter(|it| it.held() >= LEAST_SHARE * whole) {
        section.rows.push(row(describe(owner), [owner.held(), whole], count(owner.blocks)));
    }
    section
}

fn row(name: Cell, [bytes, whole]: [f64; 2], blocks: String) -> Vec<Cell> {
    let share = format!("{:.1}%", 100.0 * bytes / whole);
    vec![name, share.into(), quantity(bytes, "B").into(), blocks.into()]
}

fn of_heap(heap: &Heap) -> Vec<Section> {
    let program = shortened(&heap.program, 60);
    let who = heap.rank.map_or(program.clone(), |rank| format!("{program} in rank {rank}"));
    let whole = heap.resident_bytes.max(heap.held_bytes.unwrap_or(0.0));
    let heading = super::heap::heading(heap, &who);
    let mut peak = table(Cell::new(heading, heap.caveats.join("; ")), &heap.owners, whole);
    let listed: f64 = heap.owners.iter().take(peak.rows.len()).map(Owner::held).sum();
    let held = heap.held_bytes.unwrap_or(0.0);
    let unowned = "static data, code, stacks, mapped files and the allocator's own";
    let unowned = Cell::new("No owner", if heap.caveats.is_empty() { unowned } else { "" });
    for (name, bytes) in [("Other lines".into(), held - listed), (unowned, whole - held)] {
        peak.rows
            .extend((bytes >= LEAST_SHARE * whole).then(|| row(name, [bytes, whole], "".into())));
    }
    let sum = |owners: &[Owner]| owners.iter().map(Owner::held).sum::<f64>();
    let growth = heap.growth.iter().map(|growth| {
        let [bytes, seconds] = [quantity(growth.bytes, "B"), quantity(growth.seconds, "s")];
        let heading = format!("Who added to it, as it grew by {bytes} in the last {seconds}");
        table(heading.into(), &growth.owners, growth.bytes.max(sum(&growth.owners)))
    });
    let turnover = Some(sum(&heap.turnover)).filter(|bytes| *bytes > whole).map(|bytes| {
        let heading = format!("Large blocks that {who} allocated and freed again");
        table(heading.into(), &heap.turnover, bytes)
    });
    [peak].into_iter().chain(growth).chain(turnover).collect()
}

/// They have no lines for a terminal.
pub fn sections(heaps: &[Heap]) -> impl Iterator<Item = Section> {
    heaps
        .iter()
        .filter(|heap| heap.resident_bytes >= LEAST_BYTES)
        .take(MOST_HEAPS)
        .flat_map(of_heap)
}
