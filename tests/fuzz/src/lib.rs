//! What must hold for any bytes at all. A target is a module here and a file in `bin`. The
//! crate that it tests includes the module in its property tests too.

pub mod direct_reader;
pub mod requests;
#[path = "../../rigs/simulated_registers.rs"]
mod simulated_registers;
