#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(perfrig_fuzz::direct_reader::read_all(bytes)));
