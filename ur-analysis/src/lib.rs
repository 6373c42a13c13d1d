//! What a recording means: the [`model`] of a run, and the [`report`], [`check`] and [`diff`] on top of it. They return
//! data, and print nothing.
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
pub mod code;
pub mod data;
pub mod diff;
mod ending;
pub mod model;
pub mod report;
mod rules;
#[cfg(test)]
mod tests;
pub mod unfinished;

/// Such as `1 launch` or `2 launches`.
pub fn count(number: u64, thing: &str) -> String {
    let ending = if thing.ends_with(['s', 'h']) { "es" } else { "s" };
    format!("{number} {thing}{}", if number == 1 { "" } else { ending })
}
