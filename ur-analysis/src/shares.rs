//! How much of something each line of the program has caused.

use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;
use ur_model::Mark;
use ur_trace::{format::notes::Source, recording::Process};

/// One line's share.
#[derive(Debug, Clone, Serialize)]
pub struct Line {
    pub source: Source,
    pub percent: f64,
}

/// By the id of a source or a stack: its first call, and its amount.
#[derive(Debug, Clone, Default)]
pub struct Shares(FxHashMap<u32, (Mark, u64)>);

impl Shares {
    pub fn add(&mut self, call: Mark, amount: u64) {
        let (first, all) = self.0.entry(call.origin).or_insert((call, 0));
        (*first, *all) = (if call.id < first.id { call } else { *first }, all.saturating_add(amount));
    }

    pub fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(first, amount)| self.add(first, amount));
    }

    /// The first call of each source or stack, with its amount.
    pub fn iter(&self) -> impl Iterator<Item = (Mark, u64)> {
        self.0.values().copied()
    }

    pub fn total(&self) -> u64 {
        self.iter().fold(0, |all, (_, amount)| all.saturating_add(amount))
    }

    /// The first call and the amount of each line, largest first. The calls that have no line count as one.
    fn by_line(&self, process: &Process) -> Vec<(Mark, u64)> {
        let mut lines = FxHashMap::default();
        for (call, amount) in self.iter() {
            let (first, all) = lines.entry(process.source(call.origin).map(Source::line_key)).or_insert((call, 0_u64));
            *first = std::cmp::min_by_key(*first, call, |call| (call.id, call.origin));
            *all = all.saturating_add(amount);
        }
        let mut lines = Vec::from_iter(lines.into_values());
        lines.sort_by_key(|(first, amount)| (Reverse(*amount), first.id, first.origin));
        lines
    }

    /// The first call of the line with the largest share.
    pub fn largest(&self, process: &Process) -> Option<Mark> {
        let lines = self.by_line(process);
        let placed = lines.iter().find(|(first, _)| process.source(first.origin).is_some());
        placed.or(lines.first()).map(|(first, _)| *first)
    }

    /// Largest first.
    pub fn lines(&self, process: &Process) -> Vec<Line> {
        let total = self.total().max(1) as f64;
        let line = |(first, amount): (Mark, u64)| {
            Some(Line { source: process.source(first.origin)?.clone(), percent: 100.0 * amount as f64 / total })
        };
        self.by_line(process).into_iter().filter_map(line).collect()
    }
}
