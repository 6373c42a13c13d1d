//! What `report`, `check` and `diff` say. The fields are what most programs need, and `json` has all the rest.

use serde_json::Value;
use ur_analysis::check::{self, Outcome, Severity};
use ur_analysis::{diff::Differences, report::Summary};

fn json(answer: &impl serde::Serialize) -> Value {
    serde_json::to_value(answer).expect("its keys are text")
}

/// Where the time went.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Report {
    /// How long the run took.
    pub run_ns: u64,
    /// How many calls to UR it made.
    pub calls: u64,
    /// The recording has every call of the run, and every device time that was asked for.
    pub is_complete: bool,
    /// As `report --format json` gives it.
    pub json: Value,
}

/// What the rules found, and how much they saw.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Checks {
    /// Errors first.
    pub findings: Vec<Finding>,
    /// How far the launches of kernels were checked.
    pub launches: Launches,
    /// What could not be checked, and why.
    pub limits: Vec<String>,
    /// `check --deny unchecked` would find nothing unchecked.
    pub has_checked_everything: bool,
    /// As `check --format json` gives it.
    pub json: Value,
}

/// Counts of launches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launches {
    /// Every access was judged.
    pub whole: u64,
    /// Some were not.
    pub partly: u64,
    /// None was.
    pub not: u64,
}

/// One fault, or several of one rule at one place.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Such as `race`.
    pub rule: &'static str,
    /// It is proved. Otherwise it is a warning.
    pub is_error: bool,
    /// For people. It may hold the traced program's own text.
    pub message: String,
    /// The id of its call.
    pub call: u64,
    /// The file and line of that call, if the recording has them.
    pub source: Option<(String, u32)>,
    /// How many cases it stands for.
    pub count: u64,
}

/// Where two runs differ.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Diff {
    /// No difference was found in what could be compared.
    pub is_equal: bool,
    /// What could not be compared, and why.
    pub limits: Vec<String>,
    /// As `diff --format json` gives it.
    pub json: Value,
}

impl Report {
    pub(super) fn new(summary: &Summary) -> Self {
        let is_complete = summary.completeness.complete;
        Self { run_ns: summary.run_ns, calls: summary.calls, is_complete, json: json(summary) }
    }
}

impl Checks {
    pub(super) fn new(outcome: Outcome) -> Self {
        let check::Checked { whole, partly, not, .. } = outcome.checked;
        Self {
            json: json(&outcome),
            has_checked_everything: outcome.has_checked_everything(),
            launches: Launches { whole, partly, not },
            findings: outcome.findings.into_iter().map(Finding::new).collect(),
            limits: Vec::from_iter(outcome.limits),
        }
    }
}

impl Finding {
    fn new(found: check::Finding) -> Self {
        Self {
            rule: found.rule.name(),
            is_error: found.severity == Severity::Error,
            message: found.message,
            call: found.at.call,
            source: found.at.source.and_then(|source| source.file.zip(source.line)),
            count: found.count,
        }
    }
}

impl Diff {
    pub(super) fn new(differences: Differences) -> Self {
        Self { json: json(&differences), is_equal: differences.equal, limits: Vec::from_iter(differences.steps.limits) }
    }
}
