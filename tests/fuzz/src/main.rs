#![no_main]

mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(exercise::read_all(bytes)));
