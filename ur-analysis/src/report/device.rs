//! The report's part on what the devices did.

use super::counters::KernelCounters;
use super::device_tally::{Device, DeviceTally, Sum};
use super::estimate::error_ns;
use super::times::{Row, Sampled};
use crate::shares::Line;
use crate::traffic::{Traffic, Weighed};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use ur_trace::{format::notes::Source, recording::Process};

#[derive(Debug, Serialize)]
pub struct Activity {
    /// Each back end, and where its times came from.
    pub sources: BTreeSet<(String, String)>,
    /// Of the kernels.
    pub total_ns: u64,
    /// With `--device sampled`, that of `total_ns`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_ns: Option<u64>,
    pub kernels: Vec<Kernel>,
    pub transfers: Vec<Transfer>,
    pub devices: Vec<Device>,
    /// How many spans are left out of the totals, by reason.
    pub suspect: BTreeMap<String, u64>,
    /// How many launches have no device record.
    pub unmeasured: u64,
    pub unmeasured_because: Vec<String>,
}

/// Or a graph that is one span.
#[derive(Debug, Serialize)]
pub struct Kernel {
    #[serde(flatten)]
    pub row: Row,
    pub full_name: String,
    /// What the program called these launches, as in Kokkos.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Where its body was written. If that is not known or is in a library, the first of `launched_from`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// In that case, the lines that launched it, by their shares of its time in one process.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub launched_from: Vec<Line>,
    /// From the start of the call to the start of the work.
    pub average_delay_ns: Option<u64>,
    /// The 5th, 25th, 50th, 75th and 95th percentiles of its times, each to within a sixteenth.
    pub percentiles_ns: [u64; 5],
    /// With `--counters`. Those launches ran alone, so their times may not be those of an ordinary run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counters: Option<KernelCounters>,
    /// If its code can be followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Traffic>,
}

#[derive(Debug, Serialize)]
pub struct Transfer {
    #[serde(flatten)]
    pub row: Row,
    pub bytes: u64,
    pub bytes_per_second: u64,
}

fn reasons(process: &Process) -> Vec<String> {
    let general = match () {
        _ if process.is_live => "the process is still running".into(),
        _ if process.exit.is_none() => "the process ended before their records were collected".into(),
        _ if process.status.lost_spans > 0 => "their records could not be written".into(),
        _ if process.dropped > 0 => "CUPTI dropped their records".into(),
        _ if process.runtime.sampled && process.unmeasured.is_empty() => "what was read has no sample of them".into(),
        _ if process.ring_has_turned() => "the ring has overwritten their records".into(),
        _ if !process.unmeasured.is_empty() => return process.unmeasured.clone(),
        _ => {
            let sources: Vec<_> = process.activity.iter().map(|(_, source)| source.as_str()).collect();
            format!(
                "{} gave none, as for work that is empty or unfinished at the exit, or when another profiler takes over",
                sources.join(" and ")
            )
        }
    };
    process.unmeasured.iter().cloned().chain([general]).collect()
}

fn row(name: &str, sum: &Sum, of_ns: u64) -> Row {
    let estimate = sum.sampled.map(|(timed, variance)| Sampled { timed, error_ns: error_ns(variance) });
    Row { estimate, ..Row::new(name, &sum.times, of_ns) }
}

impl Activity {
    pub(super) fn of<'a>(tallies: &[&DeviceTally], weighed: impl Iterator<Item = &'a Weighed>) -> Self {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        weighed.for_each(|kernel| {
            by_name.entry((&*kernel.name.full, kernel.name.label.clone())).or_default().push(kernel)
        });
        let (mut sums, mut suspect) = (BTreeMap::<_, Sum>::new(), BTreeMap::new());
        for sum in tallies.iter().flat_map(|tally| tally.sums()) {
            sums.entry((&*sum.full_name, &sum.label)).and_modify(|all| all.merge(sum)).or_insert_with(|| sum.clone());
        }
        for (reason, count) in tallies.iter().flat_map(|tally| &tally.suspect) {
            *suspect.entry(reason.to_string()).or_default() += count;
        }
        let mut sums: Vec<_> = sums.into_iter().map(|((full_name, _), sum)| (full_name, sum)).collect();
        sums.sort_by_key(|(_, sum)| Reverse(sum.times.total));
        let (transfers, kernels): (Vec<_>, Vec<_>) = sums.into_iter().partition(|(_, sum)| sum.is_transfer);
        let total =
            |sums: &[(&str, Sum)]| sums.iter().fold(0, |total: u64, (_, sum)| total.saturating_add(sum.times.total));
        let (total_ns, transfers_ns, mut seen) = (total(&kernels), total(&transfers), FxHashMap::<_, u32>::default());
        let variance = kernels.iter().filter_map(|(_, sum)| sum.variance()).reduce(|a, b| a + b);
        let mut launching: FxHashMap<_, _> = tallies.iter().flat_map(|tally| tally.launching_lines()).collect();
        let kernel = |(full_name, sum): (&str, Sum)| {
            let launched_from = launching.remove(full_name).unwrap_or_default();
            // A kernel may have the name of a graph.
            let nth = seen.entry(sum.name.clone()).and_modify(|nth| *nth += 1).or_insert(1);
            let name = if *nth == 1 { sum.name.clone() } else { format!("{} ({nth})", sum.name) };
            let average_delay_ns = sum.delays.total.checked_div(sum.delays.timed);
            Kernel {
                row: row(&name, &sum, total_ns),
                full_name: full_name.into(),
                label: sum.label.clone(),
                source: sum.body.clone().or_else(|| Some(launched_from.first()?.source.clone())),
                launched_from,
                average_delay_ns,
                counters: sum.counters.finish(),
                traffic: by_name
                    .get(&(full_name, sum.label.clone()))
                    .and_then(|all| Traffic::of(all, sum.times.calls, sum.times.total)),
                percentiles_ns: sum
                    .spread
                    .percentiles([5, 25, 50, 75, 95])
                    .map(|ns| ns.min(sum.times.max).max(sum.times.min)),
            }
        };
        let transfer = |(_, sum): (_, Sum)| Transfer {
            row: row(sum.name.strip_prefix("copy ").unwrap_or(&sum.name), &sum, transfers_ns),
            bytes: sum.bytes,
            bytes_per_second: (sum.bytes as f64 * 1e9 / sum.times.total.max(1) as f64) as u64,
        };
        let because: BTreeSet<_> =
            tallies.iter().filter(|tally| tally.unmeasured > 0).flat_map(|tally| reasons(tally.process)).collect();
        Self {
            sources: tallies.iter().flat_map(|tally| tally.process.activity.clone()).collect(),
            total_ns,
            error_ns: variance.map(error_ns),
            kernels: kernels.into_iter().map(kernel).collect(),
            transfers: transfers.into_iter().map(transfer).collect(),
            devices: tallies
                .iter()
                .flat_map(|tally| tally.devices.values().map(|(device, _)| device.clone()))
                .collect(),
            suspect,
            unmeasured: tallies.iter().map(|tally| tally.unmeasured).sum(),
            unmeasured_because: because.into_iter().collect(),
        }
    }
}
