#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    perfrig_fuzz::cpu_list::expand_all(&String::from_utf8_lossy(text));
});
