//! The report's part on why a run took as long as it did.

use super::course::Series;
use super::host::HostTime;
use super::lives::Lives;
use super::tally::Tally;
use crate::advice::{Advice, HostMemory};
use crate::breakdown::{Blamed, Part, Parts};
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};
use ur_trace::{Filter, format::notes::Source};

/// Its fields are among those of the [`Summary`](super::Summary) in JSON.
#[derive(Debug, Serialize)]
pub struct Causes {
    /// It adds up to the run's time.
    pub breakdown: Vec<Share>,
    /// Not all work was timed, so a wait went to the kind of work that had been submitted.
    pub breakdown_is_rough: bool,
    /// Of urscope's own time, what is an estimate.
    pub tracing_estimated_ns: u64,
    /// Of the host's time: that before the first call, and that in which a device was busy.
    pub before_first_call_ns: u64,
    pub host_overlap_ns: u64,
    /// With `--host-samples`.
    #[serde(flatten)]
    pub host: Option<HostTime>,
    /// Of the part `other` in a job: the time before a rank started and after it ended.
    pub not_running_ns: u64,
    /// The work that the host waited for, longest first.
    pub waited_for: Vec<Awaited>,
    pub advice: Vec<Advice>,
    pub device_gaps: Vec<DeviceGap>,
    /// Between the host and a device.
    pub copies: Vec<CopyRow>,
    pub launch_sizes: Vec<SizeRow>,
    /// In the process that held most memory.
    pub memory_at_peak: Vec<Holder>,
    /// Of the process whose devices were busiest: their busy time, its memory, and how much it held at its end.
    #[serde(skip)]
    pub course: Option<(Series, Series, u64)>,
    /// Each adds up to the time in which that rank ran.
    #[serde(skip)]
    pub ranks: BTreeMap<u32, Parts>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Share {
    pub part: Part,
    pub ns: u64,
}

#[derive(Debug, Serialize)]
pub struct Awaited {
    pub part: Part,
    pub name: String,
    pub ns: u64,
}

/// A stretch in which a process gave its devices nothing to do.
#[derive(Debug, Serialize)]
pub struct DeviceGap {
    pub pid: u32,
    pub start_ns: u64,
    pub ns: u64,
    /// What most of it went to, and if that is in calls, the function that took most of it, with its calls and their time.
    pub part: Part,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function_calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function_ns: Option<u64>,
    /// The work that ended it.
    pub next: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
}

#[derive(Debug, Serialize)]
pub struct CopyRow {
    pub direction: &'static str,
    pub host_memory: HostMemory,
    pub calls: u64,
    pub bytes: u64,
    pub total_ns: u64,
}

#[derive(Debug, Serialize)]
pub struct SizeRow {
    pub kernel: String,
    pub global: [u64; 3],
    /// Null if the driver chose.
    pub local: Option<[u64; 3]>,
    pub calls: u64,
    pub total_ns: u64,
    pub min_ns: u64,
}

#[derive(Debug, Serialize)]
pub struct Holder {
    pub source: Option<Source>,
    pub allocations: u64,
    pub bytes: u64,
}

/// A process that only started others, and marked ranges perhaps. It takes no share of their time.
fn is_bystander(tally: &Tally) -> bool {
    tally.sweep.first_call_ns.is_none() && tally.sweep.parts[Part::Host] == tally.sweep.parts.total()
}

/// How much each process counts in its rank. Those that run side by side share the time in which they do.
fn shares(tallies: &[Tally], filter: &Filter) -> BTreeMap<u32, f64> {
    let mut ranks = BTreeMap::<_, (u64, u64, u64)>::new();
    for tally in tallies {
        let (start, ns) = (tally.process.start_ns().max(filter.from_ns), tally.sweep.parts.total());
        let (covered, sum, end) = ranks.entry(tally.process.rank()).or_default();
        if is_bystander(tally) {
            continue;
        }
        *covered += start.saturating_add(ns).saturating_sub(start.max(*end));
        (*sum, *end) = (sum.saturating_add(ns), start.saturating_add(ns).max(*end));
    }
    ranks.into_iter().map(|(rank, (covered, sum, _))| (rank, covered as f64 / sum.max(1) as f64)).collect()
}

/// The time that no process covers goes to `rest`.
fn filled(mut parts: Parts, run_ns: u64, rest: Part) -> Parts {
    if parts.total() > run_ns {
        let whole = std::mem::take(&mut parts);
        parts.add(&whole, run_ns as f64 / whole.total() as f64 * (1.0 - 1e-12));
    }
    parts[rest] += run_ns.saturating_sub(parts.total());
    parts
}

fn copies(tallies: &[Tally]) -> Vec<CopyRow> {
    let mut rows = BTreeMap::new();
    let whole = tallies.iter().filter(|_| tallies.iter().all(|tally| !tally.advisor.copies.is_partial));
    for (&(_, bytes), stretch) in whole.flat_map(|tally| &tally.advisor.copies.stretches) {
        for (flow, direction) in
            stretch.flows.iter().zip(["device to host", "host to device"]).filter(|flow| flow.0.timed > 0)
        {
            let new = CopyRow { direction, host_memory: stretch.memory, calls: 0, bytes: 0, total_ns: 0 };
            let row = rows.entry((direction, stretch.memory)).or_insert(new);
            row.calls += flow.copies;
            row.bytes = row.bytes.saturating_add(bytes.saturating_mul(flow.copies));
            row.total_ns = row.total_ns.saturating_add(flow.time_of(flow.copies));
        }
    }
    longest_first(rows.into_values(), |row| row.total_ns)
}

fn launch_sizes(tallies: &[Tally]) -> Vec<SizeRow> {
    let mut rows = BTreeMap::new();
    for tally in tallies {
        for &(_, shape, launches) in &tally.advisor.sizes.all {
            let Some(kernel) = tally.process.noted(launches.first.0, launches.first.1).and_then(|noted| noted.name())
            else {
                continue;
            };
            let new = || SizeRow {
                kernel: kernel.short.clone(),
                global: shape.global,
                local: shape.local,
                calls: 0,
                total_ns: 0,
                min_ns: u64::MAX,
            };
            let row = rows.entry((&kernel.short, shape)).or_insert_with(new);
            (row.calls, row.total_ns) = (row.calls + launches.count, row.total_ns.saturating_add(launches.ns));
            row.min_ns = row.min_ns.min(launches.min_ns);
        }
    }
    longest_first(rows.into_values(), |row| row.total_ns)
}

fn holders(tally: &Tally) -> Vec<Holder> {
    let mut rows = BTreeMap::new();
    for (&origin, &(count, bytes)) in tally.course.lines_at_peak().iter().filter(|(_, held)| held.0 > 0) {
        let source = tally.process.source(origin);
        let row = rows.entry(source.map(Source::line_key)).or_insert_with(|| Holder {
            source: source.cloned(),
            allocations: 0,
            bytes: 0,
        });
        (row.allocations, row.bytes) = (row.allocations + count, row.bytes.saturating_add(bytes));
    }
    longest_first(rows.into_values(), |row| row.bytes)
}

fn longest_first<T>(rows: impl Iterator<Item = T>, by: fn(&T) -> u64) -> Vec<T> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| Reverse(by(row)));
    rows
}

fn name(tally: &Tally, blamed: Blamed) -> String {
    tally.device.name_of(blamed).unwrap_or(blamed.0.name()).into()
}

impl Causes {
    /// `tallies` are in the order of their processes' starts.
    pub(super) fn of(tallies: &[Tally], filter: &Filter, lives: &Lives) -> Self {
        let run_ns = lives.whole.ns_in(filter);
        let (shares, rest) =
            (shares(tallies, filter), tallies.iter().map(|tally| tally.sweep.outside()).max().unwrap_or(Part::Other));
        let (mut ranks, mut mean, mut waited) =
            (BTreeMap::<_, Parts>::new(), Parts::default(), BTreeMap::<_, f64>::new());
        let share = |tally: &Tally| if is_bystander(tally) { 0.0 } else { shares[&tally.process.rank()] };
        let weight = |tally: &Tally| share(tally) / shares.len() as f64;
        for tally in tallies {
            ranks.entry(tally.process.rank()).or_default().add(&tally.sweep.parts, share(tally));
            mean.add(&tally.sweep.parts, weight(tally));
            for (&work, &ns) in &tally.sweep.blamed {
                *waited.entry((Part::of_work(work.0), name(tally, work))).or_default() += ns as f64 * weight(tally);
            }
        }
        let ran_ns = |rank: u32| lives.of_rank(rank).ns_in(filter).min(run_ns);
        let not_running = shares.keys().map(|&rank| (run_ns - ran_ns(rank)) / shares.len() as u64);
        let not_running_ns = not_running.sum();
        let mut parts = filled(mean, run_ns - not_running_ns, rest);
        parts[Part::Other] += not_running_ns;
        let gaps = tallies.iter().flat_map(|tally| tally.sweep.gaps.iter().map(move |gap| (tally, gap)));
        let gaps = gaps.map(|(tally, gap)| DeviceGap {
            pid: tally.process.start.pid,
            start_ns: gap.start,
            ns: gap.parts.total(),
            part: gap.parts.largest(),
            function: gap.filler.map(|filler| tally.process.release.schema.functions[filler.function].name.clone()),
            function_calls: gap.filler.map(|filler| filler.calls),
            function_ns: gap.filler.map(|filler| filler.ns),
            next: name(tally, gap.next),
            source: tally.process.source(gap.origin).cloned(),
        });
        let estimated =
            |tally: &Tally| tally.sweep.parts[Part::Tracing] as f64 * tally.sweep.own.estimated_share() * weight(tally);
        let first_call = tallies.iter().filter_map(|tally| tally.sweep.first_call_ns).min().unwrap_or(0);
        let busiest =
            tallies.iter().max_by_key(|tally| (tally.course.busy.values.iter().sum::<u64>(), tally.course.peak));
        let has_calls = !tallies.iter().all(is_bystander);
        let host = HostTime::of(
            &Vec::from_iter(
                tallies.iter().map(|tally| (tally, if has_calls { weight(tally) } else { 1.0 / tallies.len() as f64 })),
            ),
            parts[Part::Host],
        );
        let advice = tallies.iter().flat_map(|tally| tally.advisor.finish(&tally.sweep.parts, &tally.weighed));
        Self {
            breakdown: Part::ALL.map(|part| Share { part, ns: parts[part] }).into(),
            breakdown_is_rough: tallies.iter().any(|tally| {
                !tally.sweep.has_all_spans && tally.sweep.parts[Part::Kernel] + tally.sweep.parts[Part::Transfer] > 0
            }),
            tracing_estimated_ns: (tallies.iter().map(estimated).sum::<f64>() as u64).min(parts[Part::Tracing]),
            before_first_call_ns: if filter.from_ns > 0 {
                0
            } else {
                first_call.saturating_sub(lives.whole.start).min(parts[Part::Host])
            },
            not_running_ns,
            host_overlap_ns: tallies.iter().map(|tally| tally.sweep.overlap_ns as f64 * weight(tally)).sum::<f64>()
                as u64,
            waited_for: longest_first(
                waited.into_iter().map(|((part, name), ns)| Awaited { part, name, ns: ns as u64 }),
                |waited| waited.ns,
            ),
            advice: Advice::ranked(advice.chain(host.as_ref().and_then(HostTime::advice)), run_ns),
            host,
            device_gaps: longest_first(gaps, |gap| gap.ns).into_iter().take(5).collect(),
            copies: copies(tallies),
            launch_sizes: launch_sizes(tallies),
            memory_at_peak: tallies.iter().max_by_key(|tally| tally.course.peak).map(holders).unwrap_or_default(),
            course: busiest.map(|tally| (tally.course.busy.clone(), tally.course.memory.clone(), tally.course.held)),
            ranks: ranks.into_iter().map(|(rank, parts)| (rank, filled(parts, ran_ns(rank), rest))).collect(),
        }
    }

    pub fn ns_in(&self, part: Part) -> u64 {
        self.breakdown.iter().find(|share| share.part == part).map_or(0, |share| share.ns)
    }
}
