#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| alicorn_fuzz::history(input));
