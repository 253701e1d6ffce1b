#![no_main]

#[path = "../cubex.rs"]
mod cubex;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    cubex::read_all(bytes);
});
