//! Adds up what one process's devices did.

use super::counters::CounterSum;
use super::estimate::Strata;
use super::histogram::Histogram;
use super::times::Times;
use crate::breakdown::Blamed;
use crate::shares::{Line, Shares};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;
use ur_abi::{Space, Work};
use ur_model::Mark;
use ur_trace::timeline::{DeviceView, ObjectName};
use ur_trace::{format::notes::Source, format::spans::Migration, recording::Process};

#[derive(Debug, Clone, Serialize)]
pub struct Device {
    pub pid: u32,
    pub device: String,
    pub name: String,
    /// Work that overlaps counts once.
    pub busy_ns: u64,
    pub idle_ns: u64,
}

/// Of one kernel, graph or kind of transfer.
#[derive(Debug, Clone, Default)]
pub struct Sum {
    pub name: String,
    pub full_name: String,
    pub label: Option<String>,
    pub is_transfer: bool,
    /// Where a kernel's body was written.
    pub body: Option<Source>,
    pub times: Times,
    pub delays: Times,
    pub spread: Histogram,
    pub bytes: u64,
    pub counters: CounterSum,
    /// With `--device sampled`: how many were timed, and the variance of the total.
    pub sampled: Option<(u64, f64)>,
}

impl Sum {
    pub fn merge(&mut self, other: &Self) {
        if self.sampled.or(other.sampled).is_some() {
            let [a, b] = [&*self, other].map(|sum| sum.sampled.unwrap_or((sum.times.calls, 0.0)));
            self.sampled = Some((a.0 + b.0, a.1 + b.1));
        }
        self.times.merge(&other.times);
        self.spread.merge(&other.spread);
        self.delays.merge(&other.delays);
        self.counters.merge(&other.counters);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }

    pub fn variance(&self) -> Option<f64> {
        self.sampled.map(|(_, variance)| variance)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    work: Work,
    /// The number of its kernel or graph, and its [variant](DeviceView::variant).
    subject: u32,
    name: u32,
    direction: (Space, Space),
}

pub struct DeviceTally<'a> {
    pub process: &'a Process,
    /// How many launches have no span.
    pub unmeasured: u64,
    sums: FxHashMap<Key, Sum>,
    /// By the number of a kernel whose body has no line, the time that was launched from each place.
    launched_from: FxHashMap<u32, Shares>,
    pub strata: Strata,
    /// By number, each with the end of its latest work.
    pub devices: BTreeMap<u32, (Device, u64)>,
    pub suspect: BTreeMap<&'a str, u64>,
    pub last_ns: u64,
    /// The end of the latest migration to a device, and to the host.
    paging_until: [u64; 2],
}

impl<'a> DeviceTally<'a> {
    pub fn new(process: &'a Process) -> Self {
        let (sums, launched_from, strata, devices, suspect) = Default::default();
        Self { process, unmeasured: 0, sums, launched_from, strata, devices, suspect, last_ns: 0, paging_until: [0; 2] }
    }

    /// Returns its time, less any in which another went the same way.
    #[cold]
    fn add_migration(&mut self, span: &DeviceView, migration: &Migration) -> u64 {
        let until = &mut self.paging_until[usize::from(span.span.to == Space::Host)];
        let ns = span.end.saturating_sub(span.start.max(*until));
        *until = span.end.max(*until);
        let subject =
            migration.during.and_then(|launch| self.process.subject(&launch)).map_or(0, |noted| noted.object.number);
        if let Some(kernel) =
            self.sums.get_mut(&Key { work: Work::Kernel, subject, name: 0, direction: Default::default() })
        {
            kernel.counters.paging_ns = kernel.counters.paging_ns.saturating_add(ns);
        }
        ns
    }

    /// Returns the number of its kernel or graph, unless its times are suspect.
    pub fn add(&mut self, span: &DeviceView) -> Option<u32> {
        if let Some(reason) = span.suspect {
            *self.suspect.entry(reason).or_default() += 1;
            return None;
        }
        self.last_ns = self.last_ns.max(span.end);
        let (timed, subject) = (span.span, span.subject().map_or(0, |noted| noted.object.number));
        // Launches are sampled by kernel, so there is no estimate for each of its labels.
        let name = if self.process.runtime.sampled { timed.name } else { span.variant() };
        let key = Key { work: timed.work, subject, name, direction: (timed.from, timed.to) };
        let ns = timed.migration().map_or(span.end - span.start, |migration| self.add_migration(span, migration));
        let sum = self.sums.entry(key).or_insert_with(|| {
            let name = span.name().into_owned();
            let full_name = span.kernel().map_or(&name, |kernel| &kernel.full).clone();
            let body = span.kernel().and_then(|kernel| kernel.source.clone());
            let label = span.kernel().and_then(|kernel| kernel.label.clone());
            Sum { name, full_name, label, body, is_transfer: timed.work.is_transfer(), ..Sum::default() }
        });
        if name != span.variant() && sum.label.take().is_some() {
            sum.name =
                span.subject().and_then(|noted| noted.own_name()).map_or(sum.name.clone(), |own| own.short.clone());
        }
        if let Some(origin) = (timed.work == Work::Kernel && sum.body.is_none()).then(|| span.origin()).flatten() {
            self.launched_from.entry(subject).or_default().add(Mark { origin, ..Mark::default() }, ns.max(1));
        }
        sum.times.add(Some(ns), false);
        sum.spread.add(span.end - span.start, span.weight().unwrap_or(1));
        sum.delays.add(span.submitted_ns().map(|submitted| span.start.saturating_sub(submitted)), false);
        sum.bytes = sum.bytes.saturating_add(timed.bytes);
        timed.counters().inspect(|counters| sum.counters.add(counters));
        if self.process.runtime.sampled {
            // Samples do not show when a device was idle.
            self.strata.sample(span);
            return Some(subject);
        }

        let Some(device) = span.device().filter(|_| span.occupies_device()) else { return Some(subject) };
        let pid = self.process.start.pid;
        let new = || {
            let (label, name) = (ObjectName::from(device).to_string(), device.object.name.clone().unwrap_or_default());
            (Device { pid, device: label, name, busy_ns: 0, idle_ns: 0 }, span.start)
        };
        let (device, end) = self.devices.entry(device.object.number).or_insert_with(new);
        device.idle_ns += span.start.saturating_sub(*end);
        device.busy_ns += span.end.saturating_sub(span.start.max(*end));
        *end = span.end.max(*end);
        Some(subject)
    }

    /// `None` for copies, whose names go by their direction.
    pub fn name_of(&self, blamed: Blamed) -> Option<&str> {
        // Of the copies, only migrations have names.
        let direction =
            if blamed.0 == Work::Copy && blamed.2 != 0 { (Space::Host, Space::Device) } else { Default::default() };
        let key = Key { work: blamed.0, subject: blamed.1, name: blamed.2, direction };
        Some(&self.sums.get(&key)?.name)
    }

    /// Once all has been read. It turns the sums of samples into estimates for all launches.
    pub fn settle(&mut self, unmeasured: u64) {
        self.unmeasured = unmeasured;
        if !self.process.runtime.sampled {
            return;
        }
        let mut estimates = FxHashMap::<_, Sum>::default();
        self.unmeasured = 0;
        for (stratum, estimate, launches) in self.strata.estimates(&self.strata, !self.process.ring_has_turned()) {
            let Some(estimate) = estimate else {
                self.unmeasured += launches;
                continue;
            };
            let times = Times {
                calls: estimate.launches,
                timed: estimate.launches,
                total: estimate.total_ns,
                ..Times::default()
            };
            let more = Sum {
                times,
                bytes: estimate.bytes,
                sampled: Some((estimate.timed, estimate.variance)),
                ..Sum::default()
            };
            estimates.entry((stratum.work, stratum.subject as u32)).or_default().merge(&more);
        }
        for (key, mut sum) in std::mem::take(&mut self.sums) {
            let Some(all) = estimates.get(&(key.work, key.subject)) else { continue };
            if all.sampled == Some((all.times.calls, 0.0)) {
                self.sums.insert(key, Sum { sampled: Some((sum.times.calls, 0.0)), ..sum });
                continue;
            }
            // The direction of a copy is known only if it was timed.
            if sum.is_transfer {
                (sum.name, sum.full_name) = (key.work.name().into(), key.work.name().into());
            }
            let key = Key { direction: Default::default(), ..key };
            let merged = self.sums.entry(key).and_modify(|old| old.merge(&sum)).or_insert(sum);
            merged.times = Times { min: merged.times.min, max: merged.times.max, ..all.times };
            (merged.bytes, merged.sampled) = (all.bytes, all.sampled);
        }
    }

    /// The full name of each kernel whose body has no line, with the lines that launched it.
    pub fn launching_lines(&self) -> impl Iterator<Item = (&str, Vec<Line>)> {
        let mut kernels = FxHashMap::<&str, Shares>::default();
        for (key, sum) in self.sums.iter().filter(|(key, _)| key.work == Work::Kernel && key.subject != 0) {
            self.launched_from
                .get(&key.subject)
                .inspect(|shares| kernels.entry(&sum.full_name).or_default().merge(shares));
        }
        kernels.into_iter().map(|(name, shares)| (name, shares.lines(self.process)))
    }

    pub fn sums(&self) -> impl Iterator<Item = &Sum> {
        self.sums.values()
    }
}
