//! Any bytes, as device code with a kernel named `k`. Seed it with real modules.
#![no_main]

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    for touches in ur_analysis::code::read(code, &["k"]).into_iter().flatten() {
        assert!(touches.is_well_formed());
    }
});
