//! A comparison for people.

use crate::table::{estimate, table};
use std::io::{self, Write};
use ur_analysis::count;
use ur_analysis::diff::{Comparison, Divergence, Line, Slower, Uneven};
use ur_trace::names::printable;

/// Of the threads that differ, and of the steps that have no order.
const MAX_SHOWN: usize = 5;
const MAX_SLOWER: usize = 20;

fn lines(out: &mut dyn Write, mark: char, lines: &[Line]) -> io::Result<()> {
    for Line { call, text, source } in lines {
        writeln!(out, "{mark} #{call} {text}{}", source.as_ref().map(|it| format!(" at {it}")).unwrap_or_default())?;
    }
    Ok(())
}

fn divergence(out: &mut dyn Write, it: &Divergence) -> io::Result<()> {
    let rank = it.rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default();
    let is_at_end = it.sides.iter().all(Vec::is_empty);
    let place = if is_at_end { "after its last step".into() } else { format!("at step {}", it.position) };
    let who = it.thread.map_or("The work".into(), |thread| format!("Thread {thread}"));
    writeln!(out, "{who}{rank} first differs {place}:")?;
    lines(out, ' ', &it.before)?;
    for (mark, side) in ['-', '+'].into_iter().zip(&it.sides).filter(|_| !is_at_end) {
        if side.is_empty() { writeln!(out, "{mark} (nothing more)")? } else { lines(out, mark, side)? }
    }
    it.cause.iter().try_for_each(|cause| writeln!(out, "  {cause}"))?;
    it.later.iter().try_for_each(|(position, cause)| writeln!(out, "  Then at step {position}, {cause}"))?;
    if let Some(changed) = it.changed {
        writeln!(out, "  {} in all {}.", count(changed, "step"), if changed == 1 { "differs" } else { "differ" })?;
    }
    writeln!(out)
}

pub fn write(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    let Comparison { divergences, uneven, .. } = comparison;
    divergences.iter().take(MAX_SHOWN).try_for_each(|it| divergence(out, it))?;
    if divergences.len() > MAX_SHOWN {
        writeln!(out, "{} differ too.\n", count((divergences.len() - MAX_SHOWN) as u64, "more thread"))?;
    }
    for Uneven { step, counts: [a, b] } in uneven.iter().take(MAX_SHOWN) {
        writeln!(out, "{step:.300}: {} became {b}", count(*a, "call"))?;
    }
    if uneven.len() > MAX_SHOWN {
        writeln!(out, "The counts of {} more differ.", uneven.len() - MAX_SHOWN)?;
    }
    if let Some(ignored) = &comparison.ignored {
        let what = format!("what looks like padding or a host address in {}", count(ignored.steps, "step"));
        writeln!(out, "Ignored, unless with --strict: {what}, such as {}", ignored.first)?;
    }
    comparison.limits.iter().try_for_each(|limit| writeln!(out, "Note: {}", printable(limit)))?;
    if comparison.differs() {
        writeln!(out, "The runs differ.")
    } else {
        writeln!(out, "The runs are equal in their {}.", count(comparison.steps, "step"))
    }
}

/// Those that are `too_slow` are marked, and never left out.
pub fn write_slower(slower: &[Slower], too_slow: impl Fn(&Slower) -> bool, out: &mut dyn Write) -> io::Result<()> {
    let shown = slower.iter().enumerate().filter(|(at, it)| *at < MAX_SLOWER || too_slow(it));
    let rows = shown.map(|(_, it)| {
        let [a, b] = it.totals;
        let change = if a.calls == 0 { "new".into() } else { format!("+{:.1}%", it.percent()) };
        let names = [it.kind.into(), it.name.clone(), a.calls.to_string(), b.calls.to_string()];
        let times = [(a.ns, a.error_ns), (b.ns, b.error_ns), (it.added_ns(), it.error_ns())].map(estimate);
        let verdict = if too_slow(it) { "too slow" } else { "" };
        [&names[..], &times, &[change, verdict.into()]].concat()
    });
    table(out, "What got slower", &["", "", "Calls in A", "Calls in B", "A", "B", "Added", "Change", ""], 2, rows)
}
