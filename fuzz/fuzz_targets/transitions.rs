#![no_main]

// The state machines are private, so core offers this only to a build for fuzzing.
libfuzzer_sys::fuzz_target!(|_input: &[u8]| {
    #[cfg(fuzzing)]
    alicorn_core::check_transitions(_input);
});
