//! What the rules have found in one process.

use super::aside::{Aside, LibraryAdvice};
use crate::advice::Pattern;
use crate::makers::{Maker, Makers};
use crate::rules::{Rule, Severity};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;
use std::{cell::LazyCell, hash::BuildHasher};
use ur_model::{History, Mark};
use ur_trace::format::notes::Source;
use ur_trace::recording::{Frame, Process};
use ur_trace::timeline::CallView;

/// Of one rule and function, where no line tells them apart. More are only counted.
const MAX_LISTED: usize = 100;

/// A call that a finding names. Its id is 0 if there is none.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Cited {
    /// Such as `allocated`.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub what: &'static str,
    pub call: u64,
    pub function: String,
    pub start_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Frame>,
    /// What the program calls the allocation that it made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// A statement at fault.
#[derive(Debug, Clone, Serialize)]
pub struct Access {
    /// `device` or `host`.
    pub side: &'static str,
    /// `read`, `write`, `atomic` or `barrier`.
    pub way: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_item: Option<[u64; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// On the host.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Frame>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    #[serde(flatten)]
    pub at: Cited,
    pub message: String,
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// How many cases it stands for.
    pub count: u64,
    /// What happened to the object before.
    pub history: Vec<Cited>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accesses: Vec<Access>,
    /// For advice: the time that the calls in question took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_ns: Option<u64>,
}

pub struct Findings<'a> {
    pub process: &'a Process,
    disabled: &'a [Rule],
    pub all: Vec<Finding>,
    pub aside: Aside,
    makers: Makers,
    /// By rule, severity, function and place or case: how many are listed, and where the last of them is.
    listed: FxHashMap<(Rule, Severity, u16, u64), (usize, usize)>,
}

impl Cited {
    pub(super) fn new(process: &Process, what: &'static str, mark: Mark) -> Self {
        // A recording of one launch has no calls, and so no schema.
        let function = process.release.schema.functions.get(usize::from(mark.function));
        let function = function.map_or("launch".into(), |declared| declared.name.clone());
        let (source, stack) = (process.source(mark.origin).cloned(), process.stack(mark.origin).to_vec());
        Self { what, call: mark.id, function, start_ns: mark.start, source, stack, name: None }
    }
}

impl<'a> Findings<'a> {
    pub fn new(process: &'a Process, disabled: &'a [Rule]) -> Self {
        Self {
            process,
            disabled,
            all: Vec::new(),
            aside: Aside::default(),
            makers: Makers::default(),
            listed: FxHashMap::default(),
        }
    }

    /// Whether something other than the program made this call for itself, so that the program cannot undo it.
    pub fn is_of_library(&mut self, call: Mark) -> bool {
        self.makers.of(self.process, call.origin) != Maker::Program
    }

    fn add(
        &mut self,
        (rule, severity): (Rule, Severity),
        at: Mark,
        case: Option<u64>,
        describe: impl FnOnce() -> (String, History),
    ) -> Option<&mut Finding> {
        let describe = LazyCell::new(describe);
        // A finding is about each call that it names, such as the earlier kernel of a race.
        if self.disabled.contains(&rule) || !(at.is_kept || describe.1.iter().any(|(_, mark)| mark.is_kept)) {
            return None;
        }
        let line =
            (at.origin != 0).then(|| self.process.source(at.origin)).flatten().filter(|source| source.line.is_some());
        let case = case
            .or(line.map(|line| FxBuildHasher.hash_one(line.line_key())))
            .or((rule == Rule::HandleLeak).then_some(0));
        let (listed, last) = self.listed.entry((rule, severity, at.function, case.unwrap_or(0))).or_default();
        if *listed >= if case.is_some() { 1 } else { MAX_LISTED } {
            self.all[*last].count += 1;
            return None;
        }
        (*listed, *last) = (*listed + 1, self.all.len());
        let ((message, history), start) = (describe.clone(), &self.process.start);
        let (at, history) = (
            Cited::new(self.process, "", at),
            history.into_iter().map(|(what, mark)| Cited::new(self.process, what, mark)).collect(),
        );
        self.all.push(Finding {
            rule,
            severity,
            at,
            message,
            pid: start.pid,
            rank: start.rank,
            count: 1,
            history,
            accesses: Vec::new(),
            cost_ns: None,
        });
        self.all.last_mut()
    }

    /// A fault of the program's, with its message and the history of its object.
    pub fn fault(&mut self, rule: Rule, severity: Severity, at: Mark, describe: impl FnOnce() -> (String, History)) {
        self.add((rule, severity), at, None, describe);
    }

    /// The same, listed once for each function and `case`. Returns the finding if it is new.
    pub fn case(
        &mut self,
        rule: Rule,
        severity: Severity,
        at: Mark,
        case: u64,
        describe: impl FnOnce() -> (String, History),
    ) -> Option<&mut Finding> {
        self.add((rule, severity), at, Some(case), describe)
    }

    /// A fault of the adapter's, which is listed once for each function and `case`.
    pub fn breach(
        &mut self,
        rule: Rule,
        severity: Severity,
        (call, at): (&CallView, Mark),
        case: u64,
        message: impl FnOnce() -> String,
    ) {
        let describe = || (format!("{}: {:.400}", message(), ur_trace::args::text::call(call)), Vec::new());
        self.add((rule, severity), at, Some(case), describe);
    }

    /// What a library does for itself is no finding.
    pub fn advice(&mut self, pattern @ Pattern { rule, maker, first, count, cost_ns, .. }: Pattern) {
        let message = pattern.with_cost();
        if let Some(made_by) = maker.name() {
            let advice = LibraryAdvice { rule, made_by, message, source: self.process.source(first.origin).cloned() };
            return self.aside.library_advice.extend((!self.disabled.contains(&rule)).then_some(advice));
        }
        if let Some(finding) = self.add((rule, Severity::Warning), first, Some(first.id), || (message, Vec::new())) {
            (finding.count, finding.cost_ns) = (count, Some(cost_ns));
        }
    }
}
