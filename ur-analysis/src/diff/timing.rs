//! What took longer in one run than in another.

use crate::report::{Summary, joint_error};
use std::{cmp::Reverse, collections::BTreeMap};

#[derive(Debug, Clone, Copy, Default)]
pub struct Total {
    pub calls: u64,
    pub ns: u64,
    /// If it is an estimate.
    pub error_ns: Option<u64>,
}

#[derive(Debug)]
pub struct Slower {
    /// `call`, `kernel` or `transfer`.
    pub kind: &'static str,
    pub name: String,
    /// In each run.
    pub totals: [Total; 2],
}

impl Slower {
    pub fn added_ns(&self) -> u64 {
        self.totals[1].ns - self.totals[0].ns
    }

    /// That of the added time, if either total is an estimate.
    pub fn error_ns(&self) -> Option<u64> {
        joint_error(self.totals.map(|it| it.error_ns))
    }

    /// Whether it grew by `least_ns` and by more than `percent`, even at the low end of its error.
    pub fn is_past(&self, least_ns: u64, percent: f64) -> bool {
        let sure_ns = self.added_ns().saturating_sub(self.error_ns().unwrap_or(0));
        sure_ns >= least_ns && sure_ns as f64 * 100.0 / self.totals[0].ns as f64 > percent
    }

    /// Infinite for what is new.
    pub fn percent(&self) -> f64 {
        self.added_ns() as f64 * 100.0 / self.totals[0].ns as f64
    }
}

/// What took longer in the second run, with the most added time first.
pub fn slower(summaries: [&Summary; 2]) -> Vec<Slower> {
    // Sampled copies have no direction, so the other run's are compared without theirs.
    let has_any_copy = summaries.iter().any(|it| it.device.transfers.iter().any(|it| it.row.name == "copy"));
    let is_joined = |name: &str| has_any_copy && name.contains(" to ");
    let mut all = BTreeMap::<_, Slower>::new();
    for (run, summary) in summaries.into_iter().enumerate() {
        let functions = summary.api.iter().flat_map(|it| &it.functions);
        let functions = functions.map(|row| ("call", summary.portable_name(&row.name), row));
        let kernels = summary.device.kernels.iter().map(|it| ("kernel", it.full_name.as_str(), &it.row));
        let transfers = summary.device.transfers.iter().map(|it| &it.row);
        let transfers = transfers.map(|row| ("transfer", if is_joined(&row.name) { "copy" } else { &row.name }, row));
        for (kind, key, row) in functions.chain(kernels).chain(transfers) {
            let name = if kind == "kernel" { &row.name } else { key };
            let new = || Slower { kind, name: name.into(), totals: Default::default() };
            let total = &mut all.entry((kind, key)).or_insert_with(new).totals[run];
            (total.calls, total.ns) = (total.calls + row.calls, total.ns.saturating_add(row.total_ns));
            total.error_ns = joint_error([total.error_ns, row.estimate.map(|it| it.error_ns)]);
        }
    }
    let mut slower: Vec<_> = all.into_values().filter(|it| it.totals[1].ns > it.totals[0].ns).collect();
    slower.sort_by_key(|it| Reverse(it.added_ns()));
    slower
}
