#![no_main]

// The parsers are private to their crate, so they are compiled here too.
#[allow(dead_code)]
#[path = "../../../../core/counters/src/definition.rs"]
mod definition;
#[allow(dead_code)]
#[path = "../../../../core/counters/src/error.rs"]
mod error;
#[path = "../../../../core/counters/src/formula.rs"]
mod formula;
#[path = "../group.rs"]
mod group;

use error::Invalid;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    group::parse_all(&String::from_utf8_lossy(text));
});
