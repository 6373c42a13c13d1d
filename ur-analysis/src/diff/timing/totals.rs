//! The things that took time, each with its times in every run.

use super::noise::median;
use super::pairs::{self, Key};
use crate::breakdown::Part;
use crate::report::{Kernel, Row, Summary, joint_error};
use serde::Serialize;
use std::collections::BTreeMap;

/// Over the runs of one side.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Total {
    /// These two are medians.
    pub calls: u64,
    pub ns: u64,
    /// If it is an estimate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_ns: Option<u64>,
    /// Of each run, shortest first.
    pub runs_ns: Vec<u64>,
    /// For a kernel, its shortest launch in any run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortest_ns: Option<u64>,
    /// Of each run, least first: what the work would take if each launch were as quick as the quickest of its size.
    /// For the run and its host code, it is the program's CPU time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steady_ns: Vec<u64>,
}

/// Of one thing in one run.
#[derive(Clone, Copy, Default)]
struct Sample {
    ns: u64,
    calls: u64,
    error_ns: Option<u64>,
    shortest_ns: Option<u64>,
    steady_ns: Option<u64>,
}

impl Sample {
    fn of(row: &Row) -> Self {
        let error_ns = row.estimate.map(|estimate| estimate.error_ns);
        Self { ns: row.total_ns, calls: row.calls, error_ns, ..Self::default() }
    }

    fn of_transfer(row: &Row) -> Self {
        Self { steady_ns: Some(row.min_ns.saturating_mul(row.calls)), ..Self::of(row) }
    }

    fn of_kernel(run: &Summary, Kernel { row, .. }: &Kernel) -> Self {
        let sizes = || run.causes.launch_sizes.iter().filter(|size| size.kernel == row.name);
        let steady_ns = match sizes().map(|size| size.calls).sum::<u64>() == row.calls {
            true => sizes().map(|size| size.min_ns.saturating_mul(size.calls)).fold(0, u64::saturating_add),
            false => row.min_ns.saturating_mul(row.calls),
        };
        Self { shortest_ns: Some(row.min_ns), steady_ns: Some(steady_ns), ..Self::of(row) }
    }

    fn add(&mut self, more: Self) {
        (self.ns, self.calls) = (self.ns.saturating_add(more.ns), self.calls + more.calls);
        self.error_ns = joint_error([self.error_ns, more.error_ns]);
        self.shortest_ns = self.shortest_ns.into_iter().chain(more.shortest_ns).min();
        self.steady_ns = self.steady_ns.into_iter().chain(more.steady_ns).reduce(u64::saturating_add);
    }
}

impl Total {
    fn of(mut runs: Vec<Sample>) -> Self {
        runs.sort_unstable_by_key(|run| (run.ns, run.calls));
        let Sample { calls, error_ns, .. } = runs[(runs.len() - 1) / 2];
        let runs_ns: Vec<_> = runs.iter().map(|run| run.ns).collect();
        let mut steady_ns = runs.iter().map(|run| run.steady_ns).collect::<Option<Vec<_>>>().unwrap_or_default();
        steady_ns.sort_unstable();
        let shortest_ns = runs.iter().filter_map(|run| run.shortest_ns).min();
        Self { calls, ns: median(&runs_ns), error_ns, runs_ns, shortest_ns, steady_ns }
    }
}

/// The kind, the key and the name of each thing that took time in one run.
fn samples(run: &Summary, joins_copies: bool) -> impl Iterator<Item = (&'static str, Key<'_>, &str, Sample)> {
    let calls = run.api.iter().flat_map(|backend| &backend.functions);
    let calls = calls.map(|row| ("call", run.portable_name(&row.name), Sample::of(row)));
    let transfers = run.device.transfers.iter().map(|transfer| &transfer.row).map(move |row| {
        (
            "transfer",
            if joins_copies && row.name.contains(" to ") { "copy" } else { &row.name },
            Sample::of_transfer(row),
        )
    });
    let whole = [("run", "the whole run", run.run_ns), ("host", "host code", run.causes.ns_in(Part::Host))];
    let whole = whole.map(|(kind, name, ns)| {
        (kind, name, Sample { ns, calls: run.calls, steady_ns: run.cpu_ns, ..Sample::default() })
    });
    let kernels = run.device.kernels.iter();
    let kernels =
        kernels.map(|kernel| ("kernel", pairs::key(kernel), &*kernel.row.name, Sample::of_kernel(run, kernel)));
    calls.chain(transfers).chain(whole).map(|(kind, name, sample)| (kind, (name, None), name, sample)).chain(kernels)
}

/// The kind and the name of each thing, with its totals before and after.
pub fn totals<'a>(sides: [&[&'a Summary]; 2]) -> impl Iterator<Item = (&'static str, &'a str, [Total; 2])> {
    // Sampled copies have no direction, so the other runs' are compared without theirs.
    let mut transfers = sides.into_iter().flatten().flat_map(|run| &run.device.transfers);
    let (joins_copies, mut all) = (transfers.any(|transfer| transfer.row.name == "copy"), BTreeMap::new());
    let renamed = pairs::renamed(sides);
    for (side, runs) in sides.into_iter().enumerate() {
        for (position, run) in runs.iter().enumerate() {
            for (kind, key, name, sample) in samples(run, joins_copies) {
                let new = || (name, sides.map(|runs| vec![Sample::default(); runs.len()]));
                all.entry((kind, renamed.get(&key).copied().unwrap_or(key))).or_insert_with(new).1[side][position]
                    .add(sample);
            }
        }
    }
    all.into_iter().map(|((kind, _), (name, samples))| (kind, name, samples.map(Total::of)))
}
