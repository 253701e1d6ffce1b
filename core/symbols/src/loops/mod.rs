//! Reads a hot function's machine code: its loops, their vectors, and whether it was optimised.

mod arm;
mod flags;
mod graph;
mod op;
mod routine;
#[cfg(test)]
mod tests;
mod unoptimised;
mod values;
mod vectors;
mod x86;

use std::ops::Range;

use object::{Object, ObjectSegment};

pub use self::arm::ARM;
pub use self::flags::flags;
pub use self::op::{Machine, Width};
use self::routine::Routine;
pub use self::routine::{Context, Hit, HotLoop, Study};

/// A longer function is generated, and would be slow to read.
const LONGEST_BYTES: u64 = 256 << 10;

/// The processor that this runs on. The other's decoder is then not linked in.
pub const NATIVE: Option<&Machine> = match () {
    _ if cfg!(target_arch = "x86_64") => Some(&x86::X86),
    _ if cfg!(target_arch = "aarch64") => Some(&ARM),
    _ => None,
};

/// Of the function that has the addresses `range` in `file`. `None` if it cannot be decoded.
pub fn study(
    machine: &Machine,
    file: &[u8],
    range: Range<u64>,
    hits: &[Hit],
    context: &Context,
) -> Option<Study> {
    let object = object::File::parse(file).ok().filter(|it| it.architecture() == machine.kind)?;
    let size = range.end.checked_sub(range.start).filter(|size| *size <= LONGEST_BYTES)?;
    let code = object.segments().find_map(|it| it.data_range(range.start, size).ok()?)?;
    of_code(machine, code, range.start, hits, context)
}

fn of_code(
    machine: &Machine,
    code: &[u8],
    start: u64,
    hits: &[Hit],
    context: &Context,
) -> Option<Study> {
    let ops = (machine.decode)(code, start).filter(|ops| !ops.is_empty())?;
    Some(Routine::new(machine, ops, hits, context).study())
}
