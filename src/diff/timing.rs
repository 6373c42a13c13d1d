//! `diff --timing`.

use super::normalise::portable;
use crate::report::{Summary, text::count, text::table};
use anyhow::Result;
use std::{cmp::Reverse, collections::BTreeMap, io::Write};
use ur_trace::export::text::duration;

const MAX_SHOWN: usize = 20;

/// Returns whether anything took more than `threshold` percent longer, and at least `least_ns` longer.
pub fn write(summaries: &[Summary; 2], threshold: Option<f64>, least_ns: u64, out: &mut dyn Write) -> Result<bool> {
    // By kind and name: each run's calls and total.
    let mut totals = BTreeMap::<_, [(u64, u64); 2]>::new();
    let mut short = BTreeMap::new();
    for (summary, run) in summaries.iter().zip(0..) {
        let functions = summary.api.iter().flat_map(|it| &it.functions).map(|row| ("call", portable(&row.name), row));
        let kernels = summary.device.kernels.iter().map(|it| ("kernel", it.full_name.as_str(), &it.row));
        let transfers = summary.device.transfers.iter().map(|it| ("transfer", it.row.name.as_str(), &it.row));
        for (kind, name, row) in functions.chain(kernels).chain(transfers) {
            let (calls, ns) = &mut totals.entry((kind, name)).or_default()[run];
            (*calls, *ns) = (*calls + row.calls, ns.saturating_add(row.total_ns));
            short.insert((kind, name), if kind == "kernel" { &row.name } else { name });
        }
    }
    let mut slower: Vec<_> = totals.into_iter().filter(|(_, [a, b])| b.1 > a.1).collect();
    slower.sort_by_key(|(_, [a, b])| Reverse(b.1 - a.1));
    let percent = |a: u64, b: u64| (b - a) as f64 * 100.0 / a as f64;
    let is_past =
        |[a, b]: &[(u64, u64); 2]| b.1 - a.1 >= least_ns && threshold.is_some_and(|it| percent(a.1, b.1) > it);

    writeln!(out, "The run time of {} became {}.", duration(summaries[0].run_ns), duration(summaries[1].run_ns))?;
    let shown = slower.iter().enumerate().filter(|(at, (_, times))| *at < MAX_SHOWN || is_past(times));
    let rows = shown.map(|(_, (key, times @ [a, b]))| {
        let change = if a.0 == 0 { "new".into() } else { format!("+{:.1}%", percent(a.1, b.1)) };
        let cells = [a.0.to_string(), b.0.to_string(), duration(a.1), duration(b.1), duration(b.1 - a.1), change];
        [key.0.into(), short[key].into()]
            .into_iter()
            .chain(cells)
            .chain([if is_past(times) { "too slow" } else { "" }.into()])
            .collect()
    });
    table(out, "What got slower", &["", "", "Calls in A", "Calls in B", "A", "B", "Added", "Change", ""], 2, rows)?;
    let past = slower.iter().filter(|(_, times)| is_past(times)).count();
    if let Some(threshold) = threshold {
        writeln!(
            out,
            "\n{} grew by more than {threshold}% and by {} or more.",
            count(past as u64, "total"),
            duration(least_ns)
        )?;
    }
    Ok(past > 0)
}
