//! Counts and times the calls of MPI, OpenMP and CUDA by their call paths, in a program with or
//! without hooks. `site_layout.rs` has the memory that perfrig reads.

mod find;
mod local;
mod log;
mod memory;
mod python;
mod unwind;

pub use local::{Local, Member};
pub use memory::{header, now, process, resume_after_fork};
pub use python::Python;

use crate::layout::Byte;
use crate::site_layout::Header;

/// `address` is "TOKEN:PATH". `None` if that leads nowhere.
pub fn start(address: &[u8], python: Option<&'static Python>) -> Option<&'static Header> {
    static TRIED: Byte = Byte::zero();
    if TRIED.get() == 0 {
        TRIED.set(1);
        python::PYTHON.set(python);
        local::prepare().and_then(|()| memory::connect(address))?;
        unwind::prepare();
    }
    header()
}

/// Spreads the bits of a number, so that any few of them serve as a hash.
pub fn mix(number: u64) -> u64 {
    let once = (number ^ number >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let twice = (once ^ once >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    twice ^ twice >> 32
}
