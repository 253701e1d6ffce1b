#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    perfrig_fuzz::requests::serve_all(bytes);
});
