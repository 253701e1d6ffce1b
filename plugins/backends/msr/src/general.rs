//! Puts events on general counters. The kernel would do this for perf_event, so a group's
//! counter names need not fit the hardware, and an event on a wrong counter counts wrongly.

use perfrig_access::{Chip, Vendor};

const BROADWELL: u8 = 79;
const SKYLAKE: u8 = 85;
/// On AMD, the event for the odd counter that extends the even one before it.
pub const MERGE: u64 = 0xf_0000_00ff;

/// The select value for one of the kernel's generic events.
pub fn generic(chip: Chip, number: u64) -> Option<u64> {
    match chip.vendor {
        Vendor::Intel => [0x3c, 0xc0, 0x4f2e, 0x412e, 0xc4, 0xc5].get(number as usize).copied(),
        Vendor::Amd => {
            [0x76, 0xc0, 0, 0, 0xc2, 0xc3].get(number as usize).copied().filter(|code| *code != 0)
        }
    }
}

/// AMD's FLOPs can rise by more than one counter takes in a cycle.
pub fn needs_pair(chip: Chip, select: u64) -> bool {
    chip.vendor == Vendor::Amd && select & MERGE == 0x03
}

/// A bit for each counter that takes the event. In doubt, those are the first four.
fn choices(chip: Chip, select: u64) -> u8 {
    let [event, mask, ..] = select.to_le_bytes();
    let has_eight = ![BROADWELL, SKYLAKE].contains(&chip.model);
    match (chip.vendor, event, mask) {
        (Vendor::Amd, ..) if needs_pair(chip, select) => 0b01_0101,
        (Vendor::Amd, ..) => 0b11_1111,
        // Those of fixed counters, and those that need a second register.
        (_, 0x00 | 0xb7 | 0xbb | 0xc6 | 0xcd, _) => 0,
        (_, 0x2a | 0x2b, _) | (_, 0xc0, 0x01) if has_eight => 0,
        (_, 0xc0, 0x01) => 0b10,
        (_, 0x48, 0x01) | (_, 0xa3, 0x08 | 0x0c) if chip.model == BROADWELL => 0b100,
        (_, 0xa4, 0x04 | 0x08) | (_, 0xce, _) if has_eight => 0b1,
        (_, 0x2e | 0x3c | 0xc0 | 0xc2 | 0xc4 | 0xc5 | 0xc7, _) if has_eight => 0xff,
        _ => 0b1111,
    }
}

/// Each event comes with its select value and the counter that it names, which it gets if it can.
pub fn place(chip: Chip, events: &[(u64, Option<u8>)]) -> Vec<Option<u8>> {
    let mut order: Vec<usize> = (0..events.len()).collect();
    order.sort_by_key(|at| choices(chip, events[*at].0).count_ones());
    let (mut taken, mut places) = (0u8, vec![None; events.len()]);
    for at in order {
        let (select, named) = events[at];
        let needed = if needs_pair(chip, select) { 0b11 } else { 0b1 };
        let fits = |number: &u8| {
            *number < 8 && choices(chip, select) >> number & 1 == 1 && taken & needed << number == 0
        };
        places[at] = named.into_iter().chain(0..8).find(fits);
        taken |= places[at].map_or(0, |counter| needed << counter);
    }
    places
}
