//! Any bytes, as SPIR-V or PTX. Its first kernels are launched, and searched. Seed it with real modules.
#![no_main]

use ur_kernel::{Launches, Module, Search, Shape, Word};

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    let Ok(module) = Module::read(code) else { return };
    let shape = Shape { global: [96, 4, 1], local: Some([32, 2, 1]), has_offset: false };
    let inputs = |word| matches!(word, Word::Argument { .. }).then_some(100);
    for kernel in module.kernel_names().iter().take(3).filter_map(|name| module.kernel(name).ok()) {
        let Ok(launch) = Launches::of(&kernel).launch(shape, &inputs) else { continue };
        Search::new(&launch, &inputs, &mut 200_000).inspect(&[]);
        for used in launch.bounds.uses.iter().take(3) {
            let found = launch.find(used, Some(used.bytes), &mut 100_000).witness();
            assert!(found.is_none_or(|witness| used.bytes.first <= witness.byte && witness.byte <= used.bytes.last));
        }
    }
});
