//! What must hold for any bytes at all. A target is a module here and a file in `bin`. The
//! tests of the crate that it is about include the module too, unless it is linted here.

pub mod cpu_list;
pub mod direct_reader;
pub mod requests;
#[path = "../../rigs/simulated_registers.rs"]
mod simulated_registers;
