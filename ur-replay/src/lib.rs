//! Runs captured launches again, without their program.
//!
//! [`Verdicts::of`] gives each launch a [`Verdict`], and [`extract`] writes one launch as a reproducer. Kernels run in
//! another process, which calls [`serve`], so that one that crashes or never ends takes only that process with it.
//!
//! ```
//! use ur_replay::{Options, Verdicts};
//!
//! # let temporary = tempfile::tempdir()?;
//! # let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/recordings/format-1.tar.gz");
//! # std::process::Command::new("tar").args(["xf", archive]).current_dir(&temporary).status()?;
//! # let folder = temporary.path().join("rec");
//! let options = Options::new(|_wanted| Ok(std::process::Command::new("my-worker")));
//! let error = Verdicts::of(&ur_trace::Recording::open(&folder)?, &options, |_, _| {}).unwrap_err();
//! assert!(error.to_string().contains("--data"));
//! # anyhow::Ok(())
//! ```

pub mod client;
mod doubt;
mod extract;
mod gap;
mod judge;
mod options;
mod outcome;
mod protocol;
mod remote;
mod runner;
mod supply;
mod verdict;
mod worker;

pub use extract::extract;
pub use options::Options;
pub use outcome::Verdicts;
pub use protocol::Wanted;
pub use verdict::{Replayed, Times, Verdict};
pub use worker::serve;
