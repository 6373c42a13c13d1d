//! Durations that are added up, and the row of a table that they become.

use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};

#[derive(Debug, Clone, Copy, Default)]
pub struct Times {
    pub calls: u64,
    /// Those that have a duration.
    pub timed: u64,
    pub total: u64,
    pub min: u64,
    pub max: u64,
    pub errors: u64,
}

impl Times {
    #[inline]
    pub fn add(&mut self, duration: Option<u64>, failed: bool) {
        let ns = duration.unwrap_or(0);
        self.merge(&Self {
            calls: 1,
            timed: duration.is_some().into(),
            total: ns,
            min: ns,
            max: ns,
            errors: failed.into(),
        });
    }

    /// [`Self::add`], in fewer steps, once one has a duration.
    #[inline]
    pub(super) fn add_success(&mut self, ns: u64) {
        (self.calls, self.timed, self.total) = (self.calls + 1, self.timed + 1, self.total.saturating_add(ns));
        (self.min, self.max) = (self.min.min(ns), self.max.max(ns));
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        if other.timed > 0 {
            self.min = if self.timed == 0 { other.min } else { self.min.min(other.min) };
        }
        self.max = self.max.max(other.max);
        self.total = self.total.saturating_add(other.total);
        self.calls += other.calls;
        self.timed += other.timed;
        self.errors += other.errors;
    }
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub name: String,
    pub calls: u64,
    pub total_ns: u64,
    pub percent: f64,
    pub average_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    pub errors: u64,
    /// With `--device sampled`, for a device's work. The count of calls is still exact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Sampled>,
}

/// How far to trust a total that comes from samples.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Sampled {
    /// How many of the launches were timed.
    pub timed: u64,
    /// The total of all launches, if each had been timed, is within this about 19 times in 20.
    pub error_ns: u64,
}

impl Row {
    /// Slowest first.
    pub(super) fn all(times: &BTreeMap<&str, Times>, of_ns: u64) -> Vec<Self> {
        let mut rows: Vec<_> = times.iter().map(|(name, times)| Self::new(name, times, of_ns)).collect();
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }

    pub(super) fn new(name: &str, times: &Times, of_ns: u64) -> Self {
        Self {
            name: name.into(),
            calls: times.calls,
            total_ns: times.total,
            percent: (times.total as f64 * 1e4 / of_ns.max(1) as f64).round() / 100.0,
            average_ns: times.total / times.timed.max(1),
            min_ns: times.min,
            max_ns: times.max,
            errors: times.errors,
            estimate: None,
        }
    }
}
