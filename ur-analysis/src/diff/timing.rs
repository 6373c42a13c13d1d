//! What took longer in one run than in another.

use crate::report::Summary;
use std::{cmp::Reverse, collections::BTreeMap};

#[derive(Debug, Clone, Copy, Default)]
pub struct Total {
    pub calls: u64,
    pub ns: u64,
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

    /// Infinite for what is new.
    pub fn percent(&self) -> f64 {
        self.added_ns() as f64 * 100.0 / self.totals[0].ns as f64
    }
}

/// What took longer in the second run, with the most added time first.
pub fn slower(summaries: [&Summary; 2]) -> Vec<Slower> {
    let mut all = BTreeMap::<_, Slower>::new();
    for (run, summary) in summaries.into_iter().enumerate() {
        let functions = summary.api.iter().flat_map(|it| &it.functions);
        let functions = functions.map(|row| ("call", summary.portable_name(&row.name), row));
        let kernels = summary.device.kernels.iter().map(|it| ("kernel", it.full_name.as_str(), &it.row));
        let transfers = summary.device.transfers.iter().map(|it| ("transfer", it.row.name.as_str(), &it.row));
        for (kind, key, row) in functions.chain(kernels).chain(transfers) {
            let name = if kind == "kernel" { &row.name } else { key };
            let new = || Slower { kind, name: name.into(), totals: Default::default() };
            let total = &mut all.entry((kind, key)).or_insert_with(new).totals[run];
            (total.calls, total.ns) = (total.calls + row.calls, total.ns.saturating_add(row.total_ns));
        }
    }
    let mut slower: Vec<_> = all.into_values().filter(|it| it.totals[1].ns > it.totals[0].ns).collect();
    slower.sort_by_key(|it| Reverse(it.added_ns()));
    slower
}
