//! What `check` has seen, and is not the user's to mend.

use crate::rules::Rule;
use serde::Serialize;
use ur_trace::format::notes::Source;

/// What was left at the exit, and is no leak: a runtime, a library or a static object keeps it.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Kept {
    pub allocations: u64,
    pub handles: u64,
}

/// A slow pattern of calls that a construct or a library makes for itself.
#[derive(Debug, Clone, Serialize)]
pub struct LibraryAdvice {
    pub rule: Rule,
    /// Such as `sycl::reduction`.
    pub made_by: &'static str,
    pub message: String,
    /// The line that has most of the calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
}

#[derive(Debug, Default, Serialize)]
pub struct Aside {
    pub kept: Kept,
    pub library_advice: Vec<LibraryAdvice>,
}

impl Aside {
    pub(super) fn merge(&mut self, other: Self) {
        self.kept.allocations += other.kept.allocations;
        self.kept.handles += other.kept.handles;
        self.library_advice.extend(other.library_advice);
    }
}
