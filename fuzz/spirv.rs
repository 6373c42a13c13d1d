//! Any bytes, as the instructions of a SPIR-V module.
#![no_main]

libfuzzer_sys::fuzz_target!(|instructions: &[u8]| {
    let code = [&0x0723_0203_u32.to_le_bytes()[..], &[0; 16], instructions].concat();
    ur_trace::spirv::globals(&code);
    for found in ur_trace::spirv::padding(&code).values().flatten() {
        assert!(found.gaps.iter().all(|gap| gap.start < gap.end && gap.end <= found.size));
    }
});
