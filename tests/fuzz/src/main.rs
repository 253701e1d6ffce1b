//! What must hold for any bytes at all, with a module for each target. `tests/rigs/fuzz` builds
//! this with libFuzzer. An ordinary build tries one input: `perfrig-fuzz TARGET FILE`.
#![cfg_attr(fuzzing, no_main)]

mod cpu_list;
mod cubex;
mod direct_reader;
mod filter;
mod group;
mod job_script;
mod requests;
#[path = "../../rigs/simulated_registers.rs"]
mod simulated_registers;

// The parsers of groups are private to their crate, so they are compiled here too.
#[allow(dead_code)]
#[path = "../../../core/counters/src/definition.rs"]
mod definition;
#[allow(dead_code)]
#[path = "../../../core/counters/src/error.rs"]
mod error;
#[path = "../../../core/counters/src/formula.rs"]
mod formula;

use error::Invalid;

fn check(target: &str, bytes: &[u8]) {
    let text = || String::from_utf8_lossy(bytes);
    match target {
        "cpu-list" => cpu_list::expand_all(&text()),
        "cubex" => _ = cubex::read_all(bytes),
        "direct-reader" => _ = direct_reader::read_all(bytes),
        "filter" => _ = filter::parse_all(&text()),
        "group" => _ = group::parse_all(&text()),
        "job-script" => _ = job_script::adjust_all(&text()),
        "requests" => _ = requests::serve_all(bytes),
        _ => panic!("there is no target {target}"),
    }
}

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check(env!("FUZZ_TARGET"), bytes));

#[cfg(not(fuzzing))]
fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, target, file] = &arguments[..] else { panic!("usage: perfrig-fuzz TARGET FILE") };
    check(target, &std::fs::read(file).unwrap());
}
