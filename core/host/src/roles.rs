//! The first argument of each process that a measurement starts to help it.

pub const RANK: &str = "rank";
pub const GUARD: &str = "guard";
pub const CHECK: &str = "check";
