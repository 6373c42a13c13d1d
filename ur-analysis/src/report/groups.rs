//! `report --by`.

use super::estimate::{Strata, error_ns, joint_error};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};
use ur_trace::timeline::{CallView, DeviceView, RangeView, Scope};
use ur_trace::{format::notes::Source, recording::Process};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    /// The line that made each call.
    Source,
    /// The ranges that the program named. Each includes those inside it.
    Range,
}

impl By {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Group {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// For a range: how often it was entered, and for how long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_ns: Option<u64>,
    /// Calls inside other calls do not count.
    pub calls: u64,
    pub api_ns: u64,
    pub spans: u64,
    pub device_ns: u64,
    /// With `--device sampled`, that of `device_ns`. `spans` then counts the launches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_error_ns: Option<u64>,
    /// For a range: how many of its calls were made by other threads, which were in no range of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_threads_calls: Option<u64>,
    /// And how much of `device_ns` those launched. It is not known with `--device sampled`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_threads_device_ns: Option<u64>,
    #[serde(skip)]
    strata: Strata,
}

#[derive(Debug, Serialize)]
pub struct Grouped {
    pub key: By,
    pub rows: Vec<Group>,
}

pub struct Groups {
    by: Option<By>,
    sources: FxHashMap<Option<Source>, Group>,
    /// By path.
    ranges: FxHashMap<String, Group>,
}

impl Group {
    fn add(&mut self, other: &Self) {
        let sum = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        (self.count, self.total_ns) = (sum(self.count, other.count), sum(self.total_ns, other.total_ns));
        (self.calls, self.api_ns) = (self.calls + other.calls, self.api_ns.saturating_add(other.api_ns));
        (self.spans, self.device_ns) = (self.spans + other.spans, self.device_ns.saturating_add(other.device_ns));
        self.other_threads_calls = sum(self.other_threads_calls, other.other_threads_calls);
        self.other_threads_device_ns = sum(self.other_threads_device_ns, other.other_threads_device_ns);
        self.device_error_ns = joint_error([self.device_error_ns, other.device_error_ns]);
    }
}

impl Groups {
    pub fn new(by: Option<By>) -> Self {
        Self { by, sources: FxHashMap::default(), ranges: FxHashMap::default() }
    }

    fn change_range(&mut self, path: &str, change: impl FnOnce(&mut Group)) {
        match self.ranges.get_mut(path) {
            Some(group) => change(group),
            None => change(self.ranges.entry(path.into()).or_default()),
        }
    }

    /// The amount, if an event has the range of another thread.
    fn if_lent(&self, scope: Scope, amount: u64) -> Option<u64> {
        (self.by == Some(By::Range) && scope.range_thread.is_some()).then_some(amount)
    }

    /// Each group that an event belongs to.
    fn change<'a>(&mut self, source: impl FnOnce() -> Option<&'a Source>, scope: Scope, change: impl Fn(&mut Group)) {
        match (self.by, scope.ranges().next()) {
            (Some(By::Source), _) => change(self.sources.entry(source().cloned()).or_default()),
            (_, None) => self.change_range("(outside any range)", change),
            _ => scope.ranges().for_each(|path| self.change_range(path, &change)),
        }
    }

    #[inline(always)]
    pub fn call(&mut self, call: &CallView, api_ns: u64) {
        if self.by.is_some() {
            let scope = call.scope();
            let more = Group { calls: 1, api_ns, other_threads_calls: self.if_lent(scope, 1), ..Group::default() };
            self.change(|| call.source(), scope, |group| group.add(&more));
        }
    }

    pub fn device(&mut self, span: &DeviceView) {
        if self.by.is_some() && span.suspect.is_none() {
            let device_ns = span.end - span.start;
            let other_threads_device_ns = self.if_lent(span.scope, device_ns);
            let more = Group { spans: 1, device_ns, other_threads_device_ns, ..Group::default() };
            let add =
                |group: &mut Group| if span.weight().is_some() { group.strata.sample(span) } else { group.add(&more) };
            self.change(|| span.source(), span.scope, add);
        }
    }

    /// With `--device sampled`.
    pub fn launch(&mut self, call: &CallView) {
        if self.by.is_some() {
            self.change(|| call.source(), call.scope(), |group| group.strata.launch(call));
        }
    }

    /// Once all has been read. `all` is of the whole process.
    pub fn settle(&mut self, process: &Process, all: &Strata) {
        let counts_unseen = !process.ring_has_turned();
        for group in self.sources.values_mut().chain(self.ranges.values_mut()) {
            for estimate in
                std::mem::take(&mut group.strata).estimates(all, counts_unseen).filter_map(|estimate| estimate.1)
            {
                let device_error_ns = Some(error_ns(estimate.variance));
                group.add(&Group {
                    spans: estimate.launches,
                    device_ns: estimate.total_ns,
                    device_error_ns,
                    ..Group::default()
                });
            }
        }
    }

    pub fn range(&mut self, range: &RangeView) {
        if let Some(path) = range.scope.ranges().next().filter(|_| self.by == Some(By::Range) && !range.is_mark()) {
            let more = Group { count: Some(1), total_ns: Some(range.end - range.start), ..Group::default() };
            self.change_range(path, |group| group.add(&more));
        }
    }
}

impl Grouped {
    pub(super) fn of<'a>(by: By, parts: impl Iterator<Item = &'a Groups>) -> Self {
        let mut merged = BTreeMap::<_, Group>::new();
        for groups in parts {
            let name = |source: &Option<Source>| source.as_ref().map_or("(no source line)".into(), Source::to_string);
            let sources = groups.sources.iter().map(|(source, group)| (name(source), source.clone(), group));
            for (name, source, group) in
                sources.chain(groups.ranges.iter().map(|(path, group)| (path.clone(), None, group)))
            {
                merged
                    .entry((name.clone(), source.as_ref().map(|source| source.file.clone())))
                    .or_insert(Group { name, source, ..Group::default() })
                    .add(group);
            }
        }
        let mut rows: Vec<_> = merged.into_values().collect();
        rows.sort_by_key(|group| Reverse((group.total_ns, group.api_ns.saturating_add(group.device_ns))));
        Self { key: by, rows }
    }
}
