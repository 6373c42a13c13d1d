//! The report's part on how the ranks of a parallel job differ.

use super::estimate::{error_ns, joint_error};
use super::tally::Tally;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};
use ur_trace::Timeline;

#[derive(Debug, Serialize)]
pub struct Job {
    pub ranks: Vec<Rank>,
    /// The one with the most time in calls or on devices, whichever is more. Run times tell little, since ranks wait
    /// for one another.
    pub slowest_rank: u32,
    /// Run time, API time and device time.
    pub totals: Vec<Spread>,
    pub functions: Vec<Spread>,
    /// And transfers.
    pub kernels: Vec<Spread>,
}

#[derive(Debug, Default, Serialize)]
pub struct Rank {
    pub rank: u32,
    pub host: String,
    pub calls: u64,
    pub run_ns: u64,
    pub api_ns: u64,
    pub device_ns: u64,
    /// With `--device sampled`, that of `device_ns`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_error_ns: Option<u64>,
}

/// Of each rank's total. A rank that has none counts as 0.
#[derive(Debug, Serialize)]
pub struct Spread {
    pub name: String,
    pub min_ns: u64,
    pub median_ns: u64,
    pub max_ns: u64,
    pub slowest_rank: u32,
    /// With `--device sampled`, the largest error of any rank's total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_ns: Option<u64>,
}

impl Spread {
    /// `totals` is by rank, and has at least one of the `count`.
    fn new(name: &str, totals: &BTreeMap<u32, u64>, count: usize) -> Self {
        let (&slowest_rank, &max_ns) =
            totals.iter().max_by_key(|&(&rank, ns)| (ns, Reverse(rank))).expect("it has one");
        let mut sorted: Vec<_> = totals.values().copied().collect();
        sorted.sort_unstable();
        let nth = |at: usize| at.checked_sub(count - sorted.len()).map_or(0, |at| sorted[at]);
        Self {
            name: name.into(),
            min_ns: nth(0),
            median_ns: nth((count - 1) / 2).midpoint(nth(count / 2)),
            max_ns,
            slowest_rank,
            error_ns: None,
        }
    }
}

impl Job {
    pub(super) fn of(timeline: &Timeline, tallies: &[Tally]) -> Option<Self> {
        let (recording, filter) = (timeline.recording(), timeline.filter());
        recording.ranks().first()?;
        let mut ranks: BTreeMap<_, _> =
            timeline.by_rank().into_keys().map(|rank| (rank, Rank { rank, ..Rank::default() })).collect();
        let mut ran = |number: Option<u32>, host: &str, start: u64, end: Option<u64>| {
            let Some(rank) = ranks.get_mut(&number.unwrap_or(0)) else { return };
            let length = end.map_or(0, |end| filter.window(end).saturating_sub(filter.window(start)));
            (rank.host, rank.run_ns) = (host.into(), rank.run_ns.max(length));
        };
        // A launcher that was recorded with its workers, such as torchrun, is no rank.
        for run in recording.runs.iter().filter(|run| run.start.rank.is_some()) {
            let end = run.ending.as_ref().map(|ending| run.clock.at(ending.at.ticks));
            ran(run.start.rank, &run.start.host, run.clock.at(run.start.at.ticks), end);
        }
        for Tally { process, last_ns, .. } in tallies {
            ran(process.start.rank, &process.start.host, process.start_ns(), process.end_ns.or(Some(*last_ns)));
        }

        let [mut functions, mut kernels] = <[BTreeMap<&str, BTreeMap<u32, u64>>; 2]>::default();
        let mut errors = BTreeMap::<&str, BTreeMap<u32, Option<u64>>>::new();
        let add = |total: &mut u64, ns: u64| *total = total.saturating_add(ns);
        for tally in tallies {
            let rank = ranks.get_mut(&tally.process.rank())?;
            tally.api_ns.iter().for_each(|&ns| add(&mut rank.api_ns, ns));
            let named = tally.api.iter().flat_map(|times| tally.process.release.schema.functions.iter().zip(times));
            for (function, times) in named.filter(|(_, times)| times.calls > 0) {
                rank.calls += times.calls;
                add(functions.entry(&function.name).or_default().entry(rank.rank).or_default(), times.total);
            }
            for sum in tally.device.sums() {
                add(&mut rank.device_ns, sum.times.total);
                add(kernels.entry(&sum.name).or_default().entry(rank.rank).or_default(), sum.times.total);
                for error in
                    [&mut rank.device_error_ns, errors.entry(&sum.name).or_default().entry(rank.rank).or_default()]
                {
                    *error = joint_error([*error, sum.variance().map(error_ns)]);
                }
            }
        }
        let slowest_rank =
            ranks.values().max_by_key(|rank| (rank.api_ns.max(rank.device_ns), Reverse(rank.rank)))?.rank;
        let spreads = |named: BTreeMap<&str, _>| {
            let mut rows: Vec<_> = named
                .iter()
                .map(|(name, totals)| {
                    let error_ns = errors.get(name).and_then(|by_rank| *by_rank.values().max()?);
                    Spread { error_ns, ..Spread::new(name, totals, ranks.len()) }
                })
                .collect();
            rows.sort_by_key(|row| Reverse(row.max_ns));
            rows
        };
        let total = |name, of: fn(&Rank) -> u64| {
            Spread::new(name, &ranks.values().map(|rank| (rank.rank, of(rank))).collect(), ranks.len())
        };
        Some(Self {
            slowest_rank,
            totals: vec![
                total("run time", |rank| rank.run_ns),
                total("API time", |rank| rank.api_ns),
                Spread {
                    error_ns: ranks.values().filter_map(|rank| rank.device_error_ns).max(),
                    ..total("device time", |rank| rank.device_ns)
                },
            ],
            functions: spreads(functions),
            kernels: spreads(kernels),
            ranks: ranks.into_values().collect(),
        })
    }
}
