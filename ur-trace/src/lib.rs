//! Recordings: their [`format`], the reader that opens them as a [`Recording`], the [`Timeline`] that every report
//! and export reads, and the writers in [`export`].
//!
//! ```
//! use ur_trace::{Event, Filter, Recording, Timeline};
//!
//! # let temporary = tempfile::tempdir()?;
//! # let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/recordings/format-1.tar.gz");
//! # std::process::Command::new("tar").args(["xf", archive]).current_dir(&temporary).status()?;
//! # let folder = temporary.path().join("rec");
//! let (recording, mut launches) = (Recording::open(&folder)?, 0);
//! Timeline::new(&recording, &Filter::default()).for_each(|event| {
//!     if let Event::Call(call) = event {
//!         launches += u32::from(call.declaration().launches());
//!     }
//!     anyhow::Ok(())
//! })?;
//! assert!(launches > 0);
//! # anyhow::Ok(())
//! ```
#![forbid(unsafe_code)]

pub mod args;
pub mod capture;
mod decode;
pub mod export;
pub mod finish;
pub mod format;
pub mod names;
pub mod recording;
pub mod samples;
pub mod settings;
pub mod spirv;
pub mod timeline;

pub use recording::Recording;
pub use timeline::{Event, Filter, Timeline};

/// What the layer and the command say of a run with nothing to show.
pub const NO_CALLS: &str = "The program made no UR call. It may have ended before it used SYCL, use SYCL older than \
    2025.0 or not at all, reach UR through dlsym, be fully static or setuid, or start the real program without LD_PRELOAD. \
    `urscope doctor` shows what is installed";
