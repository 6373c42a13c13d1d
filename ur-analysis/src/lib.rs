//! What a recording means: the [`report`], [`check`] and [`diff`], on top of the model of a run. They return data, and
//! print nothing.
//!
//! ```
//! use ur_analysis::check::{Outcome, Severity};
//! use ur_analysis::report::Summary;
//! use ur_trace::{Filter, Recording, Timeline};
//!
//! # let temporary = tempfile::tempdir()?;
//! # let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/recordings/format-1.tar.gz");
//! # std::process::Command::new("tar").args(["xf", archive]).current_dir(&temporary).status()?;
//! # let folder = temporary.path().join("rec");
//! let (recording, everything) = (Recording::open(&folder)?, Filter::default());
//! assert!(Summary::of(&Timeline::new(&recording, &everything), None).calls > 0);
//! let outcome = Outcome::of(&recording, &everything, &[]);
//! assert!(outcome.findings.iter().all(|finding| finding.severity == Severity::Warning));
//! # anyhow::Ok(())
//! ```
#![forbid(unsafe_code)]

pub mod advice;
pub mod breakdown;
pub mod check;
pub mod data;
pub mod diff;
mod ending;
mod makers;
pub mod report;
mod rules;
mod shares;
#[cfg(test)]
mod tests;
pub mod traffic;
pub mod unfinished;

pub use shares::Line;
pub use ur_model::count;
