//! Recordings: their [`format`], the reader that opens them as a [`Recording`], the [`Timeline`] that every report
//! and export reads, and the writers in [`export`].
#![forbid(unsafe_code)]

pub mod args;
pub mod export;
pub mod format;
pub mod names;
pub mod recording;
pub mod settings;
pub mod timeline;

pub use recording::Recording;
pub use timeline::{Event, Filter, Timeline};

/// What the layer and the command say of a run with nothing to show.
pub const NO_CALLS: &str = "The program made no UR call. It may have ended before it used SYCL, use SYCL older than \
    2025.0 or not at all, reach UR through dlsym, be static or setuid, or start the real program without LD_PRELOAD. \
    `urscope doctor` shows what is installed";
