#![no_main]

#[path = "../job_script.rs"]
mod job_script;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    job_script::adjust_all(&String::from_utf8_lossy(text));
});
