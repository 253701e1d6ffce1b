//! The strategies that build on a first look.

mod choices;
mod custom;
mod detailed;
mod finetuned;
pub mod privacy;
mod reproduce;
mod scorep;

use std::fs;

use crate::calls::{Tree, WithMpi, built, measure, with_sources};
use crate::support::*;

/// A sandbox with `./calls`, and an initial run of it.
fn after_initial_run() -> Sandbox {
    let sandbox = built("gcc -O2 src/calls.c -o calls");
    sandbox.run("run -- ./calls 100");
    sandbox
}

fn excluding(patterns: &str) -> String {
    format!("SCOREP_REGION_NAMES_BEGIN\nEXCLUDE {patterns}\nSCOREP_REGION_NAMES_END")
}
