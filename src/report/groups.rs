//! `report --by`.

use super::tally::Tally;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};
use ur_trace::format::notes::Source;
use ur_trace::timeline::{CallView, DeviceView};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    /// The line that made each call. Record with --sycl
    Source,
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
    /// Calls inside other calls do not count.
    pub calls: u64,
    pub api_ns: u64,
    pub spans: u64,
    pub device_ns: u64,
}

#[derive(Debug, Serialize)]
pub struct Grouped {
    pub key: By,
    pub rows: Vec<Group>,
}

pub struct Groups {
    by: Option<By>,
    sources: FxHashMap<Option<Source>, Group>,
}

impl Groups {
    pub fn new(by: Option<By>) -> Self {
        Self { by, sources: FxHashMap::default() }
    }

    #[inline]
    pub fn call(&mut self, call: &CallView, ns: u64) {
        if self.by.is_some() {
            let group = self.sources.entry(call.source().cloned()).or_default();
            (group.calls, group.api_ns) = (group.calls + 1, group.api_ns.saturating_add(ns));
        }
    }

    pub fn device(&mut self, span: &DeviceView) {
        if self.by.is_some() && span.suspect.is_none() {
            let group = self.sources.entry(span.source().cloned()).or_default();
            (group.spans, group.device_ns) = (group.spans + 1, group.device_ns.saturating_add(span.end - span.start));
        }
    }
}

impl Grouped {
    pub fn of(by: By, tallies: &[Tally]) -> Self {
        let mut merged = BTreeMap::<_, Group>::new();
        for (source, group) in tallies.iter().flat_map(|tally| &tally.groups.sources) {
            let name = source.as_ref().map_or("(no source line)".into(), Source::to_string);
            let all = merged.entry(source).or_insert(Group { name, source: source.clone(), ..Group::default() });
            (all.calls, all.api_ns) = (all.calls + group.calls, all.api_ns.saturating_add(group.api_ns));
            (all.spans, all.device_ns) = (all.spans + group.spans, all.device_ns.saturating_add(group.device_ns));
        }
        let mut rows: Vec<_> = merged.into_values().collect();
        rows.sort_by_key(|group| Reverse(group.api_ns.saturating_add(group.device_ns)));
        Self { key: by, rows }
    }
}
