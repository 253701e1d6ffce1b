#![no_main]

#[path = "../filter.rs"]
mod filter;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    filter::parse_all(&String::from_utf8_lossy(text));
});
