//! Any text, as the value of each flag and variable, and as a kernel's name.
#![no_main]

use ur_trace::{names::KernelName, settings};

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(settings::ring_size(text).ok().is_none_or(|size| size >= settings::MIN_RING));
    let _ = (
        settings::time(text),
        settings::switch(text),
        settings::DeviceSource::parse(text),
        settings::whole_graphs(text),
    );
    let globs = settings::Globs::new(&[text.into()], &[text.into()]);
    assert!(globs.keeps_all() || !globs.keeps(&["urQueueFinish"]));
    settings::with_pid(text.as_ref(), 1);
    KernelName::new(text);
});
